"""Files and frames as columns of cells, whatever they hold."""
