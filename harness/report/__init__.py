"""Tables, plots, the HTML page and W&B."""
