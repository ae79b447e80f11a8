from collections import Counter
from itertools import compress

import numpy as np
import pytest
import torch
from monai.transforms import Compose
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

import bundles
from bundles.core.intensity import centre_and_spread
from bundles.core.sequences import SEQUENCES
from bundles.core.slices import thickened
from bundles.labels.regions import REGIONS, Regions
from bundles.transforms.augmentation import cavities
from bundles.transforms.augmentation.crop import BrainStatistics
from bundles.transforms.augmentation.filters import box_mean, depth_in, gaussian_blur, resized
from bundles.transforms.augmentation.pose import resampled
from tests.support import phantom

KEYS = ["image", "label"]
IMAGE, TISSUES = phantom()
BRAIN = IMAGE[0] > 0


def normalised(image, method="robust"):
    scales = [centre_and_spread(channel[BRAIN], method) for channel in image]
    return np.stack(
        [(channel - centre) / spread * BRAIN for channel, (centre, spread) in zip(image, scales, strict=True)]
    )


def crop_of(box=np.s_[:, :, :], method="robust"):
    """With every voxel of the brain in its sample of the brain."""
    image, lines = normalised(IMAGE, method), [np.linspace(-1, 1, size) for size in BRAIN.shape]
    places = np.array([line[index] for line, index in zip(lines, BRAIN.nonzero(), strict=True)])
    other_image, other_tissues = phantom(1)
    return {
        "image": torch.tensor(image[:, *box]),
        "label": torch.tensor(REGIONS.masks(TISSUES[box])),
        "brain": torch.tensor(BRAIN[box])[None],
        "brain_statistics": BrainStatistics(
            image[:, BRAIN], places, [line[side] for line, side in zip(lines, box, strict=True)]
        ),
        "donor": lambda _: (torch.tensor(normalised(other_image)), torch.tensor(REGIONS.masks(other_tissues))),
        "sequences": SEQUENCES,
        "regions": REGIONS,
    }


def copied(crop):
    return crop | {key: crop[key].clone() for key in KEYS}


def as_signal(crop, *steps, seed=0, method="robust"):
    return Compose([bundles.ToSignald("image"), *steps, bundles.FromSignald("image", method)]).set_random_state(seed)(
        crop
    )


@pytest.mark.parametrize("method", ["robust", "zscore"])
def test_the_way_to_signal_and_back_changes_nothing(method):
    torch.testing.assert_close(
        as_signal(crop_of(method=method), method=method)["image"], crop_of(method=method)["image"]
    )


@pytest.mark.parametrize("name", ["RandCoilFieldd", "RandGammad", "RandFadeEnhancementd"])
def test_a_crop_is_what_changing_and_normalising_the_whole_brain_would_give(name):
    box = np.s_[3:20, 10:30, 15:33]
    whole, part = (as_signal(crop, getattr(bundles, name)("image", 1))["image"] for crop in (crop_of(), crop_of(box)))
    np.testing.assert_allclose(whole, normalised(whole.numpy()), atol=1e-4)
    torch.testing.assert_close(part, whole[:, *box])
    assert (whole - crop_of()["image"]).abs().max() > 0.1


def test_fields_mostly_brighten_the_middle_and_some_do_so_strongly():
    def middle_against_edge(seed):
        signal = bundles.ToSignald("image")(crop_of())
        before = signal["image"][0].clone()
        field = bundles.RandCoilFieldd("image", 1).set_random_state(seed)(signal)["image"][0] / before
        return float(field[20, 23, 18] / (field[6, 23, 18] * field[33, 23, 18]).sqrt())

    ratios = [middle_against_edge(seed) for seed in range(30)]
    assert min(ratios) < 1 < np.median(ratios) and max(ratios) > np.exp(0.6 * (27 / 39) ** 2)


def test_thick_slices_average_and_interpolate():
    line = np.repeat([0.0, 10, 0], 5)
    assert thickened(line, 0, 5).tolist() == pytest.approx([0, 0, 0, 2, 4, 6, 8, 10, 8, 6, 4, 2, 0, 0, 0])
    np.testing.assert_allclose(thickened(np.ones(20), 0, 3.7, 1.1), 1, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_blurred_brain_is_normalised_by_its_own_smaller_spread(seed):
    crop = as_signal(crop_of(method="zscore"), bundles.RandThickSlicesd("image", 1), seed=seed, method="zscore")
    assert crop["image"][:, crop["brain"][0]].std(dim=1).tolist() == pytest.approx([1] * 4, abs=0.05)
    assert (crop["image"] - crop_of(method="zscore")["image"]).abs().max() > 0.5


def test_a_core_that_loses_its_enhancement_is_labelled_so():
    crop, label = as_signal(crop_of(), bundles.RandNonEnhancingd(KEYS, 1)), REGIONS.masks(TISSUES)
    assert crop["image"][0][TISSUES == 3].mean() < 0.5 < 2 < crop_of()["image"][0][TISSUES == 3].mean()
    np.testing.assert_array_equal(crop["label"], [label[0], label[1], 0 * label[2]])


def test_pasted_lesions_look_like_their_labels_and_leave_the_tumour_alone():
    before, added = crop_of(), 0
    before |= {key: torch.tensor(np.kron(before[key].numpy(), np.ones((2, 2, 2), bool))) for key in (*KEYS, "brain")}
    tumour = before["label"].any(dim=0)
    for seed in range(12):
        crop = bundles.RandPasteTumourd(KEYS, 1).set_random_state(seed)(copied(before))
        core, whole, enhancing = new = crop["label"] & ~before["label"]
        assert not (new & ~before["brain"]).any() and not (enhancing & ~core).any() and not (core & ~whole).any()
        torch.testing.assert_close(crop["image"][:, tumour], before["image"][:, tumour])
        if enhancing.any():
            added += 1
            assert crop["image"][0][enhancing].mean() > 2 and crop["image"][3][whole].mean() > 1
    assert added > 2


def test_nodules_are_solid_enhancing_tumour_of_their_size_in_healthy_brain():
    before, volumes = crop_of(), []
    for seed in range(12):
        crop = bundles.RandNoduled(KEYS, 1).set_random_state(seed)(crop_of())
        core, whole, enhancing = crop["label"] & ~before["label"]
        assert torch.equal(core, enhancing) and torch.equal(whole, enhancing)
        untouched = (TISSUES > 0) | ~BRAIN
        torch.testing.assert_close(crop["image"][:, untouched], before["image"][:, untouched])
        if enhancing.any():
            volumes.append(int(enhancing.sum()))
            assert crop["image"][0][enhancing].mean() > 2
    assert len(volumes) > 2 and 60 < min(volumes) < 500  # a ball of 6 mm has 113 voxels


@pytest.mark.parametrize("change", [{"donor": lambda _: None}, {"regions": Regions.named("WT")}])
def test_no_nodule_is_made_up_without_enhancing_tumour_to_take_it_from(change):
    for seed in range(6):
        crop = bundles.RandNoduled(KEYS, 1).set_random_state(seed)(crop_of() | change)
        assert all(torch.equal(crop[key], crop_of()[key]) for key in KEYS)


def test_thin_rims_leave_the_core_and_its_edge_and_darken_what_no_longer_enhances():
    before = bundles.ToSignald("image")(solid := crop_of())
    solid["label"][2] = core = solid["label"][0]
    before["image"][0][core], before["image"][1][core] = 3.0, 1.0
    edge, shares = core & ~torch.tensor(ndimage.binary_erosion(core)), []
    for seed in range(8):
        crop = bundles.RandThinRimsd(KEYS, 1).set_random_state(seed)(copied(before))
        enhancing, t1c = crop["label"][2], crop["image"][0]
        assert torch.equal(crop["label"][:2], before["label"][:2]) and enhancing[edge].all()
        assert torch.equal(crop["image"][1:], before["image"][1:])
        shares.append(float(enhancing.sum() / core.sum()))
        if (hollow := core & ~enhancing).any():
            assert t1c[hollow].median() < 2.2 and t1c[enhancing].median() > 2.8
    assert min(shares) < 0.9


def test_slices_that_are_partly_brain_darken_its_edge_and_so_lift_the_rest():
    grown = [as_signal(crop_of(), bundles.RandThickSlicesd("image", 1), seed=seed) for seed in range(16)]
    grown = [crop for crop in grown if crop["brain"].sum() > 1.1 * BRAIN.sum()]
    assert grown
    for crop in grown:
        assert crop["image"][:, BRAIN].mean() > crop["image"][:, crop["brain"][0]].mean() + 0.1
        assert crop["image"][:, crop["brain"][0]].mean().abs() < 0.1


def test_the_brains_edge_moves_both_ways_and_the_inside_stays():
    sizes = []
    for seed in range(8):
        signal = bundles.ToSignald("image")(crop_of())
        before = signal["image"].clone()
        crop = bundles.RandBrainEdged(KEYS, 1).set_random_state(seed)(signal)
        torch.testing.assert_close(crop["image"][:, BRAIN], before[:, BRAIN])
        image = bundles.FromSignald("image", "robust")(crop)["image"]
        assert torch.equal(image[0] != 0, crop["brain"][0])
        sizes.append(int(crop["brain"].sum()) / BRAIN.sum())
    assert min(sizes) < 0.9 and max(sizes) > 1.1


def test_misalignment_moves_all_but_the_first_sequence_by_at_most_three_voxels():
    spot = torch.zeros(4, 9, 9, 9).index_fill_(1, torch.tensor(4), 1)
    moved = [
        bundles.RandMisalignd("image", 1).set_random_state(seed)({"image": spot.clone()})["image"] for seed in range(20)
    ]
    shifts = torch.stack(moved).sum(dim=(3, 4)).argmax(dim=2) - 4
    assert not shifts[:, 0].any() and 2 <= shifts.abs().max() <= 3


@pytest.mark.parametrize("name", ["RandJitterd", "RandBrainNoised"])
def test_jitter_and_noise_stay_in_the_brain(name):
    change = getattr(bundles, name)("image", 1).set_random_state(0)(crop_of())["image"] - crop_of()["image"]
    assert not change[:, ~BRAIN].any() and 0.01 < change[:, BRAIN].std() < 0.4


@pytest.mark.parametrize("seed", range(4))
def test_a_pose_moves_image_and_label_together_and_does_not_stretch(seed):
    ball = torch.stack(torch.meshgrid(*(torch.arange(n) - n / 2 for n in (48, 32, 40)), indexing="ij"))
    ball = (ball - torch.tensor([4.0, 0, 2]).view(3, 1, 1, 1)).norm(dim=0)[None] < 8
    posed = bundles.RandPosed(KEYS, 1).set_random_state(seed)({"image": ball.float(), "label": ball})
    assert ((posed["image"] > 0.5) ^ posed["label"]).sum() < 0.1 * posed["label"].sum()
    assert posed["label"].sum() != ball.sum()
    spread = torch.linalg.eigvalsh(posed["label"][0].nonzero().float().T.cov())
    assert spread.max() < 1.1 * spread.min()


def test_one_sequence_at_a_time_is_dropped_at_the_given_rate():
    drop = bundles.RandDropSequenced("image", 0.4).set_random_state(0)
    blank = torch.stack([drop({"image": torch.ones(4, 1, 1, 1)})["image"].flatten() == 0 for _ in range(1000)]).float()
    assert blank.sum(dim=1).max() == 1
    assert blank.mean(dim=0).tolist() == pytest.approx([0.1] * 4, abs=0.03)


def kept_in_draws(crop, draws=3000):
    drop = bundles.RandDropSequenced("image", 1, [["T1c", "FLAIR"], ["T1c"], ["FLAIR"]]).set_random_state(0)
    images = (drop(crop | {"image": torch.ones(4, 1, 1, 1), "sequences": SEQUENCES})["image"] for _ in range(draws))
    return Counter("+".join(compress(SEQUENCES, image.flatten().tolist())) for image in images)


def test_every_subset_is_shown_and_the_named_ones_most():
    kept = kept_in_draws({})
    assert len(kept.keys() - {"T1c+T1+T2+FLAIR"}) == 14 and "" not in kept
    assert {name for name, _ in kept.most_common(3)} == {"T1c+FLAIR", "T1c", "FLAIR"}


def test_a_sequence_that_the_label_rests_on_is_never_dropped():
    assert all(name.startswith("T1c+T1") for name in kept_in_draws({"needed": {"T1c", "T1"}}, 100))


class TestCavities:
    @pytest.fixture
    def only(self, monkeypatch):
        def set_chances(*certain):
            for name in ("ELSEWHERE", "OPEN", "REMNANT", "UNSUPPRESSED", "BLOOD", "AIR", "LINING"):
                monkeypatch.setattr(cavities, name, float(name in certain))

        return set_chances

    def made(self, seed, step=bundles.RandCavityd, **changes):
        before = bundles.ToSignald("image")(crop_of() | changes)
        return before, step(KEYS, 1).set_random_state(seed)(copied(before))

    @pytest.mark.parametrize("seed", range(3))
    def test_the_core_becomes_unlabelled_fluid_and_the_rest_stays(self, only, seed):
        only()
        before, crop = self.made(seed)
        core = before["label"][0]
        t1c, t1, t2, flair = crop["image"][:, core].median(dim=1).values
        assert max(t1c, t1, flair) < 0.7 and t2 > 1.3 and not crop["label"][:, core].any()
        far = torch.tensor(ndimage.distance_transform_edt(~core) > 11)
        assert all(torch.equal(crop[key][:, far], before[key][:, far]) for key in KEYS)
        assert not crop["image"][:, ~BRAIN].any() and crop["needed"] == {"T1c"}

    def test_a_remnant_keeps_its_label_and_its_look(self, only):
        only("REMNANT")
        before, crop = self.made(1)
        left = crop["label"][2]
        assert left.any() and not (left & ~before["label"][2]).any()
        assert crop["image"][0][left].median() > 0.9 * before["image"][0][left].median()

    def test_blood_is_bright_before_contrast_too_and_needs_the_t1(self, only):
        only("BLOOD")
        before, crop = self.made(0)
        t1c, t1 = crop["image"][:2, before["label"][0]]
        assert (t1c > 1).any() and (t1[t1c > 1] > 0.9 * t1c[t1c > 1]).all() and crop["needed"] == {"T1c", "T1"}

    def test_a_lining_is_fainter_than_the_tumour_was(self, only):
        only()
        before, plain = self.made(0)
        only("LINING")
        lined = self.made(0)[1]["image"][0]
        lining = lined > plain["image"][0] + 0.01
        assert lining.any() and lined[lining].max() <= 1.35 < before["image"][0][before["label"][2]].median()

    def test_an_open_cavity_reaches_the_surface(self, only):
        only("OPEN")
        before, crop = self.made(0)
        surface = BRAIN & ~ndimage.binary_erosion(BRAIN)
        assert ((crop["image"][2] - before["image"][2])[surface] > 0.5).any()

    def test_a_cyst_has_that_fluid_and_stays_core(self, only):
        only()
        before, crop = self.made(0, bundles.RandCystd)
        necrosis = before["label"][0] & ~before["label"][2]
        assert torch.equal(crop["label"], before["label"])
        assert crop["image"][3][necrosis].median() < 0.7 < before["image"][3][necrosis].median()

    @pytest.mark.parametrize("step", [bundles.RandCavityd, bundles.RandCystd])
    @pytest.mark.parametrize(
        "task", [{"regions": Regions.named("TC,WT,cavity")}, {"sequences": ("T1c", "T1", "T2", "ADC")}]
    )
    def test_a_task_of_the_users_own_is_left_alone(self, step, task):
        before, crop = self.made(0, step, **task)
        assert all(torch.equal(crop[key], before[key]) for key in KEYS)


def test_resampling_is_grid_samples():
    image = torch.randn(2, 13, 9, 11, generator=torch.Generator().manual_seed(0))
    matrix = torch.tensor(1.2 * Rotation.from_euler("xyz", [20, -11, 27], degrees=True).as_matrix()).float()
    sides = torch.tensor(image.shape[:0:-1])
    grid = F.affine_grid(F.pad(matrix.flip(0, 1) * sides / sides[:, None], [0, 1])[None], [1, 1, 13, 9, 11], False)
    linear, nearest = (
        F.grid_sample(image[None], grid, mode, "reflection", False)[0] for mode in ("bilinear", "nearest")
    )
    turned, mask = resampled([image, image > 0], matrix)
    torch.testing.assert_close(turned, linear, atol=3e-4, rtol=0)
    assert torch.equal(mask, nearest > 0)


def test_the_filters_are_scipys_and_pytorchs():
    volume, inner = torch.rand(20, 23, 21, generator=torch.Generator().manual_seed(0)), np.s_[5:-5, 5:-5, 5:-5]
    np.testing.assert_allclose(box_mean(volume, 2)[inner], ndimage.uniform_filter(volume, 5)[inner], rtol=1e-5)
    smooth = ndimage.gaussian_filter(volume, 1.5, radius=4)
    np.testing.assert_allclose(gaussian_blur(volume, 1.5)[inner], smooth[inner], rtol=1e-5)
    for shape, mode in {(7, 9, 4): "area", (30, 41, 25): "trilinear"}.items():
        torch.testing.assert_close(resized(volume, shape), F.interpolate(volume[None, None], shape, mode=mode)[0, 0])
    depth = ndimage.distance_transform_edt(np.pad(BRAIN, 1))[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(depth_in(BRAIN, 5), depth.clip(max=5), rtol=1e-6)


def test_one_hot_voxel_does_not_move_the_robust_scale():
    values = IMAGE[0][BRAIN]
    hot = np.append(values, 1e4 * values.max())
    assert centre_and_spread(hot, "robust") == pytest.approx(centre_and_spread(values, "robust"), rel=1e-3)
    assert centre_and_spread(hot, "zscore")[1] > 100 * centre_and_spread(values, "zscore")[1]
