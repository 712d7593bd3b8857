# Everything seen in one frame. An empty graph means that nothing was seen; no graph means no input.

uint8 DEPTH_OFF=0
uint8 DEPTH_OK=1
uint8 DEPTH_MISSING=2
uint8 DEPTH_UNUSABLE=3

std_msgs/Header header  # copied from the colour image
uint32 image_width
uint32 image_height
string model            # lite, official, or the name of a weights file
uint32 epoch            # changes when tracking restarts; forget all ids then

uint8 depth_status
string depth_detail     # why depth is missing or unusable
string motion_frame     # what velocities are measured against; empty for the camera

Entity[] hands
Entity[] objects
Link[] links            # both ends of each are in this message
