# Corners in pixels of the source image, x to the right and y down.
# A box may reach past the image's border.
float32 x_min
float32 y_min
float32 x_max
float32 y_max
