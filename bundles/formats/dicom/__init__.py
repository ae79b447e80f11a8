"""DICOM: finding its files, reading headers and volumes, and reading and writing a SEG.

Only `files` and `series` can be imported without the raw extra.
"""
