"""Scalar expressions over named axes: the form in which models are analysed and compiled."""
