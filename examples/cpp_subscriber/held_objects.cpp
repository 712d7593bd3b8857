// Prints what each hand holds, and where. With the node running: ros2 run hoi_cpp_subscriber held_objects

#include <cstdio>

#include <hoi_perception/msg/hand_object_graph.hpp>
#include <rclcpp/rclcpp.hpp>

using hoi_perception::msg::HandObjectGraph;
using hoi_perception::msg::Link;

void show(const HandObjectGraph & graph)
{
  for (const auto & link : graph.links) {
    for (const auto & object : graph.objects) {
      if (link.kind != Link::HAND_OBJECT || !link.observed || object.id != link.target_id) {
        continue;
      }
      std::printf("hand %u holds object %u", link.source_id, object.id);
      if (object.has_3d) {
        const auto & p = object.position;
        std::printf(" at (%.3f, %.3f, %.3f) in %s", p.x, p.y, p.z, graph.header.frame_id.c_str());
      }
      std::puts("");
    }
  }
  std::fflush(stdout);
}

int main(int argc, char ** argv)
{
  rclcpp::init(argc, argv);
  const auto node = rclcpp::Node::make_shared("held_objects");
  const auto subscription = node->create_subscription<HandObjectGraph>("hoi_perception/graph", 1, show);
  rclcpp::spin(node);
  rclcpp::shutdown();
}
