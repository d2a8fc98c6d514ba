"""The notebook interface: the cell magic, predictions and rich display."""
