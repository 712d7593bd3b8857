cmake_minimum_required(VERSION 3.16)
project(hoi_perception)

foreach(package ament_cmake ament_cmake_python rosidl_default_generators builtin_interfaces geometry_msgs std_msgs)
  find_package(${package} REQUIRED)
endforeach()

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

ament_export_dependencies(rosidl_default_runtime)

# A planner's machine needs nothing more. package.xml reads the same variable.
if("$ENV{HOI_MESSAGES_ONLY}" STREQUAL "1")
  ament_package()
  return()
endif()

# rosidl has already installed a Python package of this name, __init__.py included, and ament
# refuses a second. Our files join that one.
ament_get_python_install_dir(site_packages)
file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${PROJECT_NAME}/*)
list(FILTER sources EXCLUDE REGEX "__pycache__|/assets/msg|^${PROJECT_NAME}/__init__\\.py$")
foreach(source ${sources})
  get_filename_component(folder ${source} DIRECTORY)
  install(FILES ${source} DESTINATION ${site_packages}/${folder})
endforeach()

install(FILES ${messages} DESTINATION ${site_packages}/${PROJECT_NAME}/assets/msg)
install(PROGRAMS scripts/hoi_node DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

# The installed node, with its weights, on the bundled clip. The full tests need more: see `make test`.
if(BUILD_TESTING)
  add_test(NAME demo COMMAND python3 -m hoi_perception.cli demo --out demo.mp4)
  set_tests_properties(demo PROPERTIES
    PASS_REGULAR_EXPRESSION "graphs .*: hand [0-9]+ holds object"
    FAIL_REGULAR_EXPRESSION "without the node"
    TIMEOUT 300)
endif()

ament_package()
