# A change of contact. Each BEGAN has exactly one ending.

uint8 BEGAN=0
uint8 RELEASED=1  # the two were seen to part
uint8 LOST=2      # any other ending: occlusion, a silent camera, a restart

std_msgs/Header header         # of the frame that confirmed the change, or of the last before a silence
uint32 epoch
uint8 kind
Link link
builtin_interfaces/Time onset  # the first evidence of the change
uint32 other_hand_id           # in a hand-over, the hand that gives (BEGAN) or takes (RELEASED); else 0
