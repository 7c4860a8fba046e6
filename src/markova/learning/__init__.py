"""Fitting: the data and constraints, starts, EM, direct maximisation, selection and uncertainty."""
