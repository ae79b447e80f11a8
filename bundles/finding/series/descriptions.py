"""What a series' description says of it. People type it, so timing outranks it where that is known."""

import re
from dataclasses import dataclass

from bundles.core.sequences import CONTRAST, PLAIN


def _words(pattern: str) -> re.Pattern[str]:
    """As whole words. Digits may touch them, as in 3D or b1000."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


NOT_WANTED = {
    "a localiser": _words(r"loc|locali[sz]er|scout|survey|scanogram|smartbrain|\d ?-?pl(ane)?|calibration|asset cal"),
    "diffusion": _words(r"[ed]?dwi|sdwi|dti|e?adc|diff|diffusion|trace|mddw|fa map|b[ =]?\d{3,4}|b0 ?dwi|resolve"),
    "perfusion": _words(r"perf|perfusion|dsc|dce|p?c?asl|r?cb[vf]|mtt|ttp|moco|dyn|dynamic"),
    "echo-planar": _words(r"ep2d|epi|bold|fmri"),
    "susceptibility": _words(r"v?swip?|swan|t2 ?\*|t2[ _-]?star|hemo|haemo|medic|merge|ven ?bold"),
    "angiography": _words(r"tof|mra|mrv|angio\w*|pca"),
    "a projection or subtraction": _words(r"m?ip|mip|minip|sub|subtraction|subtract|fusion|screen ?(save|shot)"),
    "a map": _words(r"map|maps|mapping|fieldmap|b[01]|phase|mp2rage|mrs|svs|csi|spectroscopy"),
    "another contrast": _words(r"stir|pd|pdw|dir|psir|ciss|ci3d|ciss3d|3dciss|fiesta|drive|trufi|bffe|basg|fat only"),
    "another part of the body": _words(
        r"[ctl]?[ -]?spine|[ctl]sp|neck|orbits?|iams?|iacs?|pituitary|sella|abdomen|pelvis|liver|breast|mrcp"
    ),
}
FLAIR = _words(r"flair|dark[ _-]?fluid|da-fl|tirm")
T1_BY_NAME = _words(r"[a-z]?t1w?(?!\d)|t1(vol|se|tse|fs|gd|ce|c|post|pre|flair|tfe|ffe)")
T1_BY_TECHNIQUE = _words(r"mp[ -]?rage|bravo|f?spgr|tfl|tfe|vibe|fl3d")
T2_BY_NAME = _words(r"[a-z]?t2w?(?!\d)|t2(tse|fse|fs|flair)")
T1_FLAIR = re.compile(r"t1.*flair|flair[ _-]*t1", re.IGNORECASE)
GRADIENT_ECHO = _words(r"gre|ffe|fl2d")
AGENT = r"contrast\w*|gad\w*|gd|km|ce|c|mdc|iv"
BEFORE_AGENT = _words(
    rf"pre(?![ _-]?(op|surg))[ _-]?({AGENT})?|nati(v|ve|f)|(non?|without|w/?o|ohne|sans|sin|senza)[ _-]*({AGENT})|c-"
)
AFTER_AGENT = _words(rf"p[o0]st(?![ _-]?(op|surg|fossa|rad))[ _-]?({AGENT})?|t1(gd|ce|c|post)|{AGENT}|gadavist|dotarem")


@dataclass(frozen=True)
class Described:
    weighting: str | None = None  # "T1", "T2" or "FLAIR"
    has_agent: bool | None = None
    objection: str | None = None  # what else it is

    @property
    def sequence(self) -> str | None:
        """The reading where there is nothing but the description."""
        return CONTRAST if self.weighting == PLAIN and self.has_agent else self.weighting


def describe(description: str) -> Described:
    if objection := next((kind for kind, words in NOT_WANTED.items() if words.search(description)), None):
        return Described(objection=objection)
    has_agent = False if BEFORE_AGENT.search(description) else True if AFTER_AGENT.search(description) else None
    is_t2 = T2_BY_NAME.search(description)
    if (FLAIR.search(description) or "t2flair" in description.lower()) and (is_t2 or not T1_FLAIR.search(description)):
        return Described(PLAIN if T1_BY_NAME.search(description) and not is_t2 else "FLAIR", has_agent)
    if is_t2:
        return (
            Described(objection="susceptibility") if GRADIENT_ECHO.search(description) else Described("T2", has_agent)
        )
    if T1_BY_NAME.search(description) or T1_BY_TECHNIQUE.search(description) or has_agent:
        return Described(PLAIN, has_agent)  # hardly anything but a T1 is named for its contrast agent alone
    return Described(None, has_agent)
