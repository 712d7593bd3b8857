cmake_minimum_required(VERSION 3.16)
project(hoi_perception)

foreach(package ament_cmake ament_cmake_python rosidl_default_generators builtin_interfaces geometry_msgs std_msgs)
  find_package(${package} REQUIRED)
endforeach()

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# rosidl has already installed a Python package of this name, __init__.py included, and ament
# refuses a second. Our files join that one.
ament_get_python_install_dir(site_packages)
file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${PROJECT_NAME}/*)
list(FILTER sources EXCLUDE REGEX "__pycache__|^${PROJECT_NAME}/__init__\\.py$")
foreach(source ${sources})
  get_filename_component(folder ${source} DIRECTORY)
  install(FILES ${source} DESTINATION ${site_packages}/${folder})
endforeach()

install(PROGRAMS scripts/hoi_node DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

ament_export_dependencies(rosidl_default_runtime)
ament_package()
