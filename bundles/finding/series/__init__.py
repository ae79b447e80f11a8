"""Choosing T1c, T1, T2 and FLAIR among the series of a visit, from DICOM headers or dcm2niix's sidecars."""
