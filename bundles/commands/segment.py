def segment(
    dataset_dir: str,
    output_dir: str | None = None,
    bundles: str | None = None,
    tta: bool = False,
    allow_missing: bool = False,
    report: bool = True,
    output_labels: str | None = None,
    labels: str | None = None,
    sequence_order: str | None = None,
    check_swaps: bool = True,
    device: str | None = None,
    amp: bool = True,
) -> None:
    """Segments scans with the average of several bundles, and writes masks, volumes.csv and report.html.

    Args:
        dataset_dir: a folder of scans, a 4D file, a CSV or YAML table, or a JSON datalist.
        output_dir: a fresh results/TIMESTAMP if not given.
        bundles: runs or bundles, separated by commas. Both shipped bundles if not given.
        tta: also average over all eight flips.
        allow_missing: segment a case that has only three sequences.
        report: false leaves out the report and the uncertainty maps.
        output_labels: how to number the masks.
        labels: how any references are numbered, where nothing else says so.
        sequence_order: the sequences of 4D or numbered files, as in T1c,T1,T2,FLAIR.
        check_swaps: false accepts T2 and FLAIR that look swapped.
        device: cpu, cuda or cuda:N. A GPU if there is one.
        amp: false turns off mixed precision on a GPU.
    """
    given = {name: value for name, value in locals().items() if value is not None and name != "bundles"}

    from bundles import MaskWriter, OutputFolder, Reporter, UncertaintyMapper, lazy_cases
    from bundles.inference.ensemble import Ensemble

    ensemble = Ensemble(bundles, **given)
    settings, folder = ensemble.settings, OutputFolder(ensemble.settings.output_dir)
    handlers = [MaskWriter(folder, settings.output_labels), Reporter(settings, folder, ensemble.weights)]
    cases = lazy_cases(settings.dataset_dir, settings.sequence_order)
    ensemble.evaluator(cases, [*handlers, *[UncertaintyMapper()] * report]).run()
