# A hand or an object.

uint8 ROLE_HAND=0
uint8 ROLE_FIRST_OBJECT=1   # touched by a hand
uint8 ROLE_SECOND_OBJECT=2  # acted on by a held tool

uint32 id       # from 1, shared by hands and objects, never reused within an epoch
uint8 role      # an object may change role and keep its id
float32 score   # smoothed, from 0 to 1
Box box         # smoothed
bool observed   # false while the entity is missed and its box only predicted
builtin_interfaces/Time first_seen
builtin_interfaces/Time last_seen  # when it was last detected

# The rest is in the frame of the graph's header. While has_3d is false, its floats are NaN.
bool has_3d
Box3D box_3d                         # the visible extent, not the object's pose
geometry_msgs/Point position         # the filtered centre of the visible points, in metres
float64[9] position_covariance       # row-major, in square metres
geometry_msgs/Vector3 velocity       # metres a second, against the graph's motion_frame
builtin_interfaces/Time depth_stamp  # the last real depth measurement; it can age while the box is fresh
float32 depth_coverage               # the share of the box with usable depth
uint32 point_count                   # points that surely belong to it; 0 if, say, fingers cover it all
