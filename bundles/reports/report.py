"""Keeps an output folder's report.html in step with its records. Matplotlib is loaded only to draw."""

from bundles.core.errors import Refusal
from bundles.formats.files import write_bytes
from bundles.formats.stamp import REPORT_FOLDER
from bundles.results.folder import OutputFolder
from bundles.results.saving import CaseResult, Pictures

REPORT_FILE = "report.html"
SIGNATURE = b'<meta name="generator" content="bundles">'


def has_report(folder: OutputFolder) -> bool:
    page = folder.path / REPORT_FILE
    return page.is_file() and SIGNATURE in page.read_bytes()


def claim_report(folder: OutputFolder) -> None:
    """From now on the folder has a report, and every command renews it."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.locked():
        if has_report(folder):
            return
        has_our_pictures = any(record.mask and record.mask.drawn for record in folder.records())
        if (folder.path / REPORT_FILE).exists() or ((folder.path / REPORT_FOLDER).exists() and not has_our_pictures):
            raise Refusal(
                f"{folder.path} has a {REPORT_FILE} or {REPORT_FOLDER}/ that is not a report of this command. "
                "Move it, or choose another output_dir."
            )
        write_bytes(folder.path / REPORT_FILE, SIGNATURE)


def refresh_report(folder: OutputFolder) -> bool:
    """Returns whether the folder has a report."""
    if not has_report(folder):
        return False
    from bundles.reports.cohort import cohort_page

    with folder.locked():
        write_bytes(folder.path / REPORT_FILE, cohort_page(folder.records()).encode(errors="replace"))
    return True


def pictures_of(result: CaseResult) -> Pictures:
    from bundles.reports import pictures, viewer_data, views

    case, tissues = result.case.id, result.tissues
    view = views.View.of(result.scan, tissues, result.reference.tumour if result.reference else None, result.maps)
    centre, millilitres = view.centre, (tissues.data > 0).sum() * tissues.grid.voxel_mm3 / 1000
    return {
        ".js": viewer_data.viewer_script(case, view, centre),
        ".jpg": pictures.thumbnail(view, centre),
        ".png": pictures.summary(view, centre, f"{case}: {millilitres:.1f} ml"),
    }
