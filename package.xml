<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>ctx_verifier</name>
  <version>0.2.0</version>
  <description>Rescore and prune the boxes of any 2D object detector by their context.</description>
  <maintainer email="maintainers@users.noreply.ctxverifier.example">Ctxverifier maintainers</maintainer>
  <license>Apache-2.0</license>
  <!-- The bundled model only, as it is trained on KITTI and MOT17. -->
  <license>CC-BY-NC-SA-3.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend version_gte="4.1.0">vision_msgs</exec_depend>

  <!-- Bags need rosbags, mcap and zstandard. They are left to pip, as a pip key stops rosdep on Ubuntu 24.04. -->
  <!-- Without it, apt's NumPy multiplies matrices many times slower, and the network with it. -->
  <exec_depend>libopenblas-dev</exec_depend>
  <exec_depend>python3-joblib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-sklearn</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-psutil</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>rosgraph_msgs</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
