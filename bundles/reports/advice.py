"""What each warning means for the numbers, and what to do about it. The page matches these against a warning's text."""

ADVICE = {
    "missing, so": "Those volumes are blank, and the others less accurate. Add what is missing if you can.",
    r"(is|are) missing$": "The mask is less accurate. Check its edges, or add what is missing.",
    "easily missed without": "Do not take this for a healthy brain. Look through the scan, or add what is missing.",
    "confidence is low": "Look at the whole mask and its uncertainty map before you use any of its numbers.",
    "T1 and T1c may be swapped": "ET would be near zero. If vessels are bright in the T1, swap the files.",
    "T2 and FLAIR may be swapped": "WT may be far off. If the ventricles are bright in the FLAIR, swap the files.",
    "no more contrast than": "ET may be zero in error. Look for bright vessels in the T1c alone, or find that series.",
    "mm off the|agrees poorly with": "Small volumes may be off. Flip between the sequences, and correct the mask.",
    "slices are thick": "Compare these volumes only with those from like slices, or give a thinner series.",
    "covers only|cover only part": "Tumour outside the scans is not counted. Give a series of the whole brain.",
    "has a hole of": "If the hole is no ventricle or air, give the scan with its skull.",
    "ends inside the tumour": "The volumes are a lower bound. Leave them out of comparisons, or give a fuller series.",
    "which is unusual": "If the pink outline cuts through the brain, put a good brain_mask.nii.gz beside the scans.",
    "outside the brain mask": "If the pink outline cuts through the tumour, give a better brain_mask.nii.gz.",
    "unsure parts": "That volume may be too small. Run again with --min_part_ml 0 --min_part_probability 0 to see it.",
    "sform disagree": "The volumes follow the sform's voxel size. Check that against the scanner's.",
    "seen in training": "The scores are too good to expect of new patients. Leave this case out of any evaluation.",
    "has been edited": "The numbers are those of the edited mask. To get the network's again, delete it and run again.",
    "cannot be measured": "It has no volumes. Save it as a label map with the values that it had.",
    "a later attempt": "The numbers may be of older files. Mend the cause under Refused, and run again.",
    "without its record": "The volumes are right for this mask. Run the command again to get its warnings back.",
    "reference is not shown": "The mask is not affected, but has no scores. Mend the label map to get them.",
    "as its label map": "The scores are against that file. Check that it is the right one.",
    "Grad-CAM map is empty": "The numbers are not affected, and there is nothing to do.",
    "no DICOM SEG": "The numbers are not affected. Use the NIfTI mask, or export the series again.",
    "altered for a test|noise of sigma": "The numbers are of the altered scan. Use them only for that test.",
    "no scans have this case's name": "The volumes are not affected. Name the mask after its case to see it here.",
}

HEAT_MAPS = {
    "Grad-CAM": "Bright is where the network's features raised this region's score most. It is no outline.",
    "Uncertainty": "Bright is where flips or ensemble members disagree. Check the mask there first.",
    "Probability": "Bright is where the network is sure of this region. The mask is cut at 0.5, less its specks.",
    "attention|ETrans": "Bright is where the deepest level looks, in blocks of 32 mm. It is too coarse for edges.",
}
