"""The parts of the default recipe: augmentation, the optimiser, and the removal of specks."""

import numpy as np
import pytest
import torch

import bundles
from bundles.core.labels import regions_of
from bundles.preparing.scan import Scan
from bundles.training.optimiser import MuonAdamW, orthogonalised
from shared_networks import SwinBTS
from tests.support import phantom


@pytest.fixture
def crop():
    image, tissues = phantom()
    return {"image": torch.from_numpy(image / image.max()), "label": torch.from_numpy(regions_of(tissues))}


class TestAugmentation:
    @pytest.mark.parametrize("seed", range(4))
    def test_a_pose_moves_image_and_label_together_and_does_not_stretch(self, seed):
        ball = torch.stack(torch.meshgrid(*(torch.arange(n) - n / 2 for n in (48, 32, 40)), indexing="ij"))
        ball = (ball - torch.tensor([4.0, 0, 2]).view(3, 1, 1, 1)).norm(dim=0)[None] < 8
        posed = bundles.RandPosed(["image", "label"], 1).set_random_state(seed)({"image": ball.float(), "label": ball})
        assert ((posed["image"] > 0.5) ^ posed["label"]).sum() < 0.1 * posed["label"].sum()
        assert posed["label"].sum() != ball.sum()
        spread = torch.linalg.eigvalsh(posed["label"][0].nonzero().float().T.cov())
        assert spread.max() < 1.1 * spread.min()

    @pytest.mark.parametrize("share", [0, 1])
    def test_another_scanner_keeps_the_background_and_the_anatomy(self, crop, share):
        brain, before = crop["image"][0] != 0, crop["image"].clone()
        crop["image"] = torch.stack([(each - each[brain].mean()) / each[brain].std() * brain for each in before])
        changed = bundles.RandScannerd("image", share).set_random_state(0)(crop)["image"]
        assert not changed[:, ~brain].any()
        for old, new in zip(before, changed, strict=True):
            likeness = np.corrcoef(old[brain], new[brain])[0, 1]
            assert 0.5 < likeness < 0.99 if share else likeness == pytest.approx(1)

    def test_one_sequence_at_a_time_is_dropped_at_the_given_rate(self):
        drop, image = bundles.RandDropSequenced("image", 0.4).set_random_state(0), torch.ones(4, 1, 1, 1)
        blank = torch.stack([drop({"image": image})["image"].flatten() == 0 for _ in range(1000)]).float()
        assert blank.sum(dim=1).max() == 1 and image.all()
        assert blank.mean(dim=0).tolist() == pytest.approx([0.1] * 4, abs=0.03)


class TestOptimiser:
    @pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
    def test_orthogonalising_keeps_the_singular_vectors(self, shape):
        matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        left, _, right = torch.linalg.svd(matrix, full_matrices=False)
        values = left.T @ orthogonalised(matrix) @ right.T
        torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
        assert values.diag().min() > 0.65 and values.max() < 1.25

    @pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon")
    def test_it_steps_as_pytorchs_muon_and_adamw_do(self):
        torch.manual_seed(0)
        ours, theirs = ([torch.ones(shape, requires_grad=True) for shape in ((8, 24), (5,))] for _ in range(2))
        options = {"lr": 0.1, "weight_decay": 0.2}
        optimisers = [
            MuonAdamW(ours, ours[:1], **options),
            torch.optim.Muon(theirs[:1], adjust_lr_fn="match_rms_adamw", **options),
            torch.optim.AdamW(theirs[1:], **options),
        ]
        for _ in range(3):
            for own, other in zip(ours, theirs, strict=True):
                own.grad = torch.randn_like(own)
                other.grad = own.grad.clone()
            for optimiser in optimisers:
                optimiser.step()
        torch.testing.assert_close(ours, theirs, atol=3e-3, rtol=0)  # theirs is bfloat16

    def test_an_overflow_under_a_scaler_changes_nothing(self):
        network, scaler = SwinBTS(feature_size=8), torch.amp.GradScaler("cpu")
        before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        optimiser = bundles.build_optimiser(network, 0.1, 0.1, True, 32)
        scaler.scale(network(torch.randn(1, 4, 8, 8, 8)).sum() * torch.inf).backward()
        scaler.step(optimiser)
        torch.testing.assert_close(dict(network.state_dict()), before, rtol=0, atol=0)


class TestSpecks:
    def cleaned(self, probabilities):
        scan = Scan(None, None, None, None, None, (), "")
        result = bundles.DropSpecksd("pred", 0.1, 0.7)({"pred": probabilities, "scan": scan})
        return result["pred"], result["scan"].warnings

    def test_small_and_unsure_parts_go_with_what_is_inside_them(self):
        kept = torch.zeros(3, 90, 20, 20)
        kept[1, :45] = kept[0, :8] = kept[1, 50, :10, :10] = 0.9
        kept[1, 80:85] = 0.6  # unsure, but not minor
        given = kept.clone()
        given[2, 2:4, :4, :4] = 0.9  # a speck of enhancement in a good core
        given[:, 55:57, :5, :5] = 0.9  # a small lesion
        given[1, 70:74] = 0.6  # a minor, unsure one
        result, warnings = self.cleaned(given)
        torch.testing.assert_close(result, kept)
        assert warnings == ("an unsure part of 1.6 ml was left out of the mask",)

    def test_the_only_tumour_stays_however_small(self):
        given = torch.zeros(3, 9, 9, 9)
        given[1, :2, :2, :2] = 0.55
        torch.testing.assert_close(self.cleaned(given)[0], given)
