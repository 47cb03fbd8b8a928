<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default buffers are smaller than one camera image, so best-effort images get lost.
     Set FASTRTPS_DEFAULT_PROFILES_FILE (from Kilted on, FASTDDS_DEFAULT_PROFILES_FILE) to this
     file for the camera and for the verifier.
     It uses shared memory only (32 MB of /dev/shm a process): other machines are not reached. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>big_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>4194304</maxMessageSize>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="big_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>big_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
