"""From a file of any format to named columns."""
