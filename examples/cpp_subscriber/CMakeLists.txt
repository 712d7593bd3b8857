cmake_minimum_required(VERSION 3.16)
project(hoi_cpp_subscriber)

find_package(ament_cmake REQUIRED)
find_package(hoi_perception REQUIRED)
find_package(rclcpp REQUIRED)

add_executable(held_objects held_objects.cpp)
target_link_libraries(held_objects rclcpp::rclcpp hoi_perception::hoi_perception__rosidl_typesupport_cpp)
install(TARGETS held_objects DESTINATION lib/${PROJECT_NAME})

ament_package()
