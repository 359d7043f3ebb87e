# A client and storage machines under libvirt. docs/vagrant.md lists the settings.
require "fileutils"
require "ipaddr"
require "shellwords"
require "yaml"

setting = ->(name, default) { ENV["BLKKIN_#{name}"].to_s.strip.then { _1.empty? ? default : _1 } }
number = lambda do |name, default, range|
  text = setting.call(name, default.to_s)
  next text.to_i if text.match?(/\A\d+\z/) && range.cover?(text.to_i)

  abort "BLKKIN_#{name} is #{text.inspect}. Give a whole number from #{range.min} to #{range.max}."
end

storage = (1..number.call("STORAGE_MACHINES", 3, 1..64)).map { "node#{_1}" }
disks = number.call("DISKS", 1, 1..16)
disk_gib = number.call("DISK_GIB", 10, 2..16_384)
memory_mib = number.call("MEMORY_MIB", 3072, 1536..1_048_576)
cpus = number.call("CPUS", 2, 1..256)
driver = setting.call("DRIVER", "kvm")
abort "BLKKIN_DRIVER is #{driver.inspect}. Give kvm or qemu." unless %w[kvm qemu].include?(driver)
subnet = setting.call("VAGRANT_SUBNET", "10.214.0.0/24")
unless subnet.match?(%r{\A((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}0/24\z})
  abort "BLKKIN_VAGRANT_SUBNET is #{subnet.inspect}. Give a /24, such as 10.9.8.0/24."
end

machines = ["client", *storage]
addresses = machines.zip(IPAddr.new(subnet).to_range.drop(10).map(&:to_s)).to_h
state = File.expand_path(ENV.fetch("VAGRANT_DOTFILE_PATH", ".vagrant"), __dir__)
inventory = File.join(state, "hosts.yml")

write_inventory = proc do
  group = ->(names) { { "hosts" => names.to_h { [_1, nil] } } }
  hosts = addresses.to_h do |name, address|
    key = File.join(state, "machines", name, "libvirt", "private_key")
    [name, { "ansible_host" => address, "ansible_ssh_private_key_file" => key }]
  end
  osd_memory = [memory_mib / 2 / disks, 896].max
  variables = {
    "ansible_user" => "vagrant",
    # As in Vagrant itself: a machine that is made anew has new host keys.
    "ansible_ssh_common_args" =>
      "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oIdentitiesOnly=yes -oLogLevel=ERROR",
    "blkkin_network" => subnet,
    "ceph_osd_devices" => (1..disks).map { "/dev/disk/by-id/virtio-osd#{_1}" },
    "ceph_settings" => {
      "global" => { "osd_pool_default_size" => [storage.size, 3].min },
      "osd" => { "osd_memory_target" => "#{osd_memory}M", "osd_mclock_skip_benchmark" => true }
    }
  }
  children = {
    "clients" => group.call(["client"]), "collector" => group.call(["client"]),
    "monitors" => group.call(storage.first(storage.size < 3 ? 1 : 3)), "osds" => group.call(storage)
  }
  FileUtils.mkdir_p(state)
  all = { "hosts" => hosts, "vars" => variables, "children" => children }
  File.write(inventory, { "all" => all }.to_yaml)
end

# One after another, so that all machines exist when the last one runs the playbook.
ENV["VAGRANT_NO_PARALLEL"] = "yes"
ENV["VAGRANT_DEFAULT_PROVIDER"] ||= "libvirt"

Vagrant.configure("2") do |config|
  config.vm.box = setting.call("BOX", "debian/trixie64")
  config.vm.boot_timeout = 900
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.provider :libvirt do |libvirt|
    libvirt.driver = driver
    libvirt.cpu_mode = driver == "kvm" ? "host-passthrough" : "custom"
    libvirt.cpu_model = "Nehalem" if driver == "qemu"
    libvirt.cpus = cpus
    libvirt.memory = memory_mib
    libvirt.graphics_type = "none"
  end

  addresses.each do |name, address|
    config.vm.define name, primary: name == "client" do |machine|
      machine.vm.hostname = name
      machine.vm.network :private_network, ip: address, libvirt__dhcp_enabled: false
      machine.vm.provider :libvirt do |libvirt|
        (1..disks).each { libvirt.storage :file, size: "#{disk_gib}G", type: "raw", serial: "osd#{_1}" } if storage.include?(name)
      end
      next unless name == machines.last

      machine.trigger.after(:up, :provision) { _1.ruby(&write_inventory) }
      next if ARGV.include?("--no-provision")

      # Only root can build. Others install the packages that `sudo ./blkkin build` has made.
      command = [File.join(__dir__, "blkkin"), "up", "-i", inventory]
      command << "--no-build" unless Process.uid.zero?
      machine.trigger.after(:up, :provision) { _1.run = { inline: command.shelljoin } }
    end
  end
end
