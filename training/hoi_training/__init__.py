"""Training of HOI-DETR: data, losses and the loop."""
