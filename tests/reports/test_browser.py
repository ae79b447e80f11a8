"""The report in headless Chromium, opened from disk with no network."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from bundles.reports.pictures import HEADING, PANEL
from tests.support import LPS, phantom, save_case, segment

MARKUP, AWKWARD = "<b>x", "é \"#1' 5% &amp;"
SAME_ANATOMY = {"lps": lambda data: (data, LPS), "ras": lambda data: (data[..., ::-1, ::-1, :], np.eye(4))}


@pytest.fixture(scope="module")
def output(trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    image, tissues = phantom(9)
    where = np.argwhere(tissues).mean(axis=0) > np.array(tissues.shape) / 2
    axes = [axis - 3 for axis in range(3) if where[axis] != (axis == 2)]  # in LPS: right, anterior and superior
    for name, store in SAME_ANATOMY.items():
        (scan, affine), (label, _) = store(np.flip(image, axes)), store(np.flip(tissues, axes))
        save_case(folder / "data", name, scan, label, affine)
    save_case(folder / "data", MARKUP, phantom(8)[0], phantom(7)[1])  # the wrong reference, so the worst case
    save_case(folder / "data", AWKWARD, *phantom(6))
    save_case(folder / "data", "<i>swapped", image[[0, 1, 3, 2]], tissues)
    with pytest.raises(SystemExit, match=r"1 case\(s\) were refused"):
        segment(trained_run, folder / "data", folder / "out", "evaluate.json", "explain.json", labels="brats2023")
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, output):
    page, errors = browser.new_page(offline=True, viewport={"width": 1300, "height": 900}), []
    page.requested = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("requestfailed", lambda request: errors.append(request.url))
    page.on("request", lambda request: page.requested.append(request.url))
    page.goto((output / "report.html").as_uri())
    yield page
    assert not errors and all(url.startswith(("file:", "data:")) for url in page.requested)
    page.close()


def listed(page):
    return page.locator("#cases tbody td:nth-child(2)").all_inner_texts()


def open_case(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("#axial canvas")).to_be_visible()


def pixels(page, plane="axial"):
    return np.array(Image.open(io.BytesIO(page.locator(f"#{plane} canvas").screenshot())).convert("RGB"), int)


def coloured(picture):
    return np.ptp(picture, axis=-1) > 30


def test_the_worst_case_comes_first_and_columns_sort(page, output):
    assert listed(page)[0] == MARKUP
    volumes = pd.read_csv(output / "volumes.csv", index_col="case").wt_ml
    for ascending in (True, False):
        page.get_by_role("button", name="WT ml").click()
        assert volumes[listed(page)].round(1).tolist() == volumes.round(1).sort_values(ascending=ascending).tolist()
    page.get_by_role("button", name="Case").click()
    assert listed(page)[-2:] == ["lps", "ras"]


def test_names_stay_text_and_the_cohort_loads_no_case(page):
    assert page.locator("#cases b, #refused i").count() == 0
    expect(page.locator("#refused")).to_contain_text("Case <i>swapped: ")
    expect(page.locator("#weights")).to_contain_text("4 case(s): swinvnetr_run_")
    assert page.locator("#cases img").evaluate_all("all => all.map(image => image.naturalWidth)") == [128] * 4
    assert not [url for url in page.requested if url.endswith(".js")]
    for name in (MARKUP, AWKWARD):
        open_case(page, name)
        expect(page.locator("#name")).to_have_text(name)
        page.go_back()
    assert len([url for url in page.requested if url.endswith(".js")]) == 2


def test_a_case_opens_at_the_tumour_and_scrolls(page):
    open_case(page, "lps")
    expect(page.locator("#readout")).to_contain_text("reference necrosis")
    slider, before = page.locator("#axial input"), pixels(page)
    start = int(slider.input_value())
    page.locator("#axial canvas").hover()
    page.mouse.wheel(0, 100)
    expect(slider).to_have_value(str(start + 1))
    assert (pixels(page) != before).any()
    slider.fill(slider.get_attribute("max"))
    assert coloured(before).any() and not coloured(pixels(page)).any()
    page.locator("#coronal canvas").click()
    assert int(slider.input_value()) == pytest.approx(int(slider.get_attribute("max")) / 2, abs=1.5)


def test_sequences_and_overlays_toggle(page):
    open_case(page, MARKUP)
    seen = [pixels(page)]
    page.get_by_label("prediction").uncheck()
    plain = pixels(page)
    assert not coloured(plain).any()
    for choice in ("FLAIR", "Grad-CAM WT", "Uncertainty", "Non-local attention", "reference"):
        page.get_by_label(choice).check()
        seen.append(pixels(page))
    assert len({picture.tobytes() for picture in (plain, *seen)}) == 7
    page.get_by_label("reference").uncheck()
    for choice in ("none", "T1c"):
        page.get_by_label(choice).check()
    np.testing.assert_array_equal(pixels(page), plain)


@pytest.mark.parametrize("name", SAME_ANATOMY)
def test_a_right_anterior_superior_tumour_lies_by_those_letters(page, output, name):
    open_case(page, name)
    summary = np.array(Image.open(output / f"report_files/{name}.png"), int)
    for row, (plane, letters) in enumerate({"axial": "RA", "coronal": "RS", "sagittal": "AS"}.items()):
        assert "".join(page.locator(f"#{plane} .{side}").inner_text() for side in ("left", "top")) == letters
        for picture in (pixels(page, plane), summary[2 * HEADING + row * PANEL :][:PANEL, 2 * PANEL : 3 * PANEL]):
            assert (np.argwhere(coloured(picture)).mean(axis=0) < 0.48 * len(picture)).all()
