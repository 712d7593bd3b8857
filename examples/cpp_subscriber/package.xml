<?xml version="1.0"?>
<package format="3">
  <name>hoi_cpp_subscriber</name>
  <version>0.1.0</version>
  <description>An example C++ subscriber to hoi_perception's graph.</description>
  <maintainer email="maintainers@users.noreply.hoiperception.example">hoi_perception maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>hoi_perception</depend>
  <depend>rclcpp</depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
