from pathlib import Path


def package(output_dir: str = "dist", bundles: str | None = None, url: str = "") -> None:
    """Builds a zoo archive of each bundle, with model_info.json and SHA256SUMS.

    Args:
        output_dir: where the archives go.
        bundles: runs or bundles, separated by commas. Both shipped bundles if not given.
        url: the address of the folder that will serve the archives, for model_info.json.
    """
    from bundles.adapters.archives import write_archives
    from bundles.models.bundle import bundles_named

    write_archives(bundles_named(bundles), Path(output_dir).expanduser(), url)
