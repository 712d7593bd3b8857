# A contact. A hand may touch several objects, and an object may be in several hands.

uint8 HAND_OBJECT=0  # from a hand to a first object
uint8 TOOL_TARGET=1  # from a first object to a second object

uint32 source_id
uint32 target_id
uint8 kind
float32 score  # smoothed, from 0 to 1
bool observed  # false while the link is missed and only remembered
builtin_interfaces/Time since
