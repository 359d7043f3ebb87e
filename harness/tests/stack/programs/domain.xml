<domain type='qemu'>
  <name>web</name>
  <memory unit='MiB'>384</memory>
  <vcpu>1</vcpu>
  <iothreads>1</iothreads>
  <os>
    <type arch='x86_64' machine='pc-q35-10.0'>hvm</type>
    <kernel>/srv/guest/vmlinux</kernel>
    <initrd>/srv/guest/initramfs</initrd>
    <cmdline>console=ttyS0 loglevel=1 cryptomgr.notests mitigations=off</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <disk type='network' device='disk'>
      <driver name='qemu' type='raw' cache='none' discard='unmap' iothread='1'/>
      <source protocol='rbd' name='vms/web'>
        <host name='node1' port='3300'/>
        <auth username='vms'><secret type='ceph' usage='vms'/></auth>
      </source>
      <target dev='vda' bus='virtio'/>
      <serial>data</serial>
    </disk>
    <interface type='udp'>
      <source address='127.0.0.1' port='5600'><local address='127.0.0.1' port='5601'/></source>
      <model type='virtio'/>
    </interface>
    <serial type='unix'><source mode='bind' path='/run/web.console'/></serial>
    <controller type='usb' model='qemu-xhci'/>
    <input type='tablet' bus='usb'/>
    <graphics type='vnc'/>
    <video><model type='vga'/></video>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
    <memballoon model='virtio'/>
  </devices>
</domain>
