"""Decoding, selection and extraction. Plain values out: no network and no engine."""
