<?xml version="1.0" encoding="UTF-8"?>
<!-- By default Fast DDS keeps every queue slot at the largest size that it ever held, so bursts
     and rare huge messages make a process grow for hours. This frees a slot with its message. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <data_writer profile_name="writer" is_default_profile="true">
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_writer>
  <data_reader profile_name="reader" is_default_profile="true">
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_reader>
</profiles>
