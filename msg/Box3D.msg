# A box in metres, aligned with the axes of the graph's frame.
geometry_msgs/Point center
geometry_msgs/Vector3 size
