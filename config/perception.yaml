# A parameter file to copy and edit: ros2 launch hoi_perception perception.launch.py params_file:=FILE
# What it leaves out keeps the node's default. docs/robot.md describes every parameter.
/**:
  ros__parameters:
    model: lite
    # device: cuda:0
    # precision: fp32
    # long_side: 560
    # score_threshold: 0.4
    # hand_link_threshold: 0.6
    # tool_link_threshold: 0.9
    # autostart: false
