"""Files and frames in, a Dataset out; the filter, the split and the generator."""
