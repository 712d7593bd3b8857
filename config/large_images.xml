<?xml version="1.0" encoding="UTF-8"?>
<!--
  Lets Fast DDS pass whole images through shared memory. The camera's process needs it, not the node's.
  Each process that reads it takes 64 MB of /dev/shm. docs/cameras.md says when and how to use it.
-->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>whole_images</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>whole_images</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
