"""Changes that are made to a scan on purpose, to measure what they cost."""

from dataclasses import dataclass, replace

import numpy as np

from bundles.core.errors import ConfigRefusal
from bundles.core.intensity import CLIP_PERCENTILES
from bundles.core.regions import REGIONS
from bundles.core.sequences import SEQUENCES
from bundles.preparing.hardships import HARDSHIPS
from bundles.preparing.scan import Scan


@dataclass(frozen=True)
class Alteration:
    """A scan is always altered in the same way, and its warnings say how.

    Args:
        noise_sigma: Gaussian noise in the brain, in percent of each sequence's range there. This is the test of
            SwinBTS's table 7, which gives sigma no unit.
        hardship: one of HARDSHIPS.
    """

    noise_sigma: float = 0.0
    hardship: str | None = None

    def __bool__(self) -> bool:
        return self != Alteration()

    def __call__(self, scan: Scan) -> Scan:
        if self.hardship:
            if scan.sequences != SEQUENCES or not (scan.label and scan.label.shown == REGIONS):
                raise ConfigRefusal(f"the hard set needs the sequences {','.join(SEQUENCES)} and labels of {REGIONS}.")
            title, change = HARDSHIPS[self.hardship]
            scan = change(scan).warned(f"the scan was altered for a test ({title[0].lower()}{title[1:]})")
        if self.noise_sigma:
            scan = with_noise(scan, self.noise_sigma).warned(f"noise of sigma {self.noise_sigma:g} was added")
        return scan


def with_noise(scan: Scan, sigma: float) -> Scan:
    random, image = np.random.default_rng(int(scan.fingerprint, 16)), scan.image.copy()
    for channel, brain in zip(image, scan.brain, strict=True):
        if brain.any():
            low, high = np.percentile(channel[brain], CLIP_PERCENTILES)
            channel += random.standard_normal(channel.shape, np.float32) * (sigma / 100 * (high - low)) * brain
    return replace(scan, image=image)
