# SPDX-License-Identifier: GPL-2.0-only
# A server and a client on a private link, sized from config.py. See docs/vagrant.md.

require "json"

# Vagrant's own Ruby settings would confuse the programs that we run.
def adelie_run(*command)
  environment = Vagrant.original_env
  output = IO.popen(environment, command, chdir: __dir__, unsetenv_others: true, &:read)
  abort "`#{command.join(' ')}` failed. The message above says why." unless $?.success?
  output
end

starting = ARGV.include?("up")
$stderr.print adelie_run("scripts/setup", *(starting ? %w[grub-common grub-pc-bin qemu-utils] : []))
pair = JSON.parse(adelie_run(".venv/bin/adelie", "describe-machines", *(starting ? ["--starting"] : [])))

Vagrant.configure("2") do |config|
  config.vm.box = pair["box"]
  config.vm.box_check_update = false
  config.vm.boot_timeout = pair["boot_timeout"]

  # The box sets its own name and addresses, by the MAC address of the private link.
  config.vm.guest = :linux
  config.vm.allow_fstab_modification = false
  config.vm.allow_hosts_modification = false
  config.vm.synced_folder ".", "/vagrant", disabled: true

  config.ssh.username = "root"
  config.ssh.private_key_path = pair["login_key"]
  config.ssh.insert_key = false
  config.ssh.sudo_command = "%c"
  config.ssh.shell = "bash"

  config.trigger.before :up do |trigger|
    trigger.name = "Build the box, if it is needed"
    trigger.ruby do |_, machine|
      adelie_run(".venv/bin/adelie", "box", machine.provider_name.to_s) unless machine.id || machine.box
    end
  end

  pair["machines"].each do |name, machine|
    server = name == "server"

    config.vm.define name, primary: server do |node|
      node.vm.provider "libvirt" do |libvirt, override|
        override.vm.box_url = "file://#{pair['box_paths']['libvirt']}"
        override.vm.network "private_network",
          auto_config: false, mac: machine["mac"], libvirt__network_name: "adelie-lts-link",
          libvirt__forward_mode: "veryisolated", libvirt__dhcp_enabled: false

        libvirt.cpus = machine["cpus"]
        libvirt.memory = machine["memory"]
        libvirt.nic_model_type = server ? "e1000e" : "virtio"
        libvirt.graphics_type = "none"
        libvirt.management_network_name = "adelie-lts-control"
        libvirt.management_network_address = "10.77.4.0/24"
        libvirt.management_network_mode = "none"

        libvirt.driver = pair["kvm"] ? "kvm" : "qemu"
        libvirt.cpu_mode = pair["kvm"] ? "host-passthrough" : "custom"
        arguments = pair["kvm"] ? [] : %w[-cpu max]

        if server
          # libvirt has no NVMe controller. It makes and labels a disk, which the guest leaves
          # alone, and QEMU's controller shares that. The last disk's node has the number 1.
          libvirt.storage :file, size: "8G", type: "raw", shareable: true
          arguments += %w[-device nvme,drive=libvirt-1-format,share-rw=on,serial=scratch,addr=0x10]
        end
        arguments.each { |argument| libvirt.qemuargs value: argument }
      end

      node.vm.provider "virtualbox" do |virtualbox, override|
        override.vm.box_url = "file://#{pair['box_paths']['virtualbox']}"
        override.vm.network "private_network",
          auto_config: false, ip: machine["address"], mac: machine["mac"].delete(":"),
          nic_type: "82545EM", virtualbox__intnet: "adelie-lts-link"

        virtualbox.cpus = machine["cpus"]
        virtualbox.memory = machine["memory"]
        virtualbox.default_nic_type = "82540EM"
        virtualbox.check_guest_additions = false
        virtualbox.functional_vboxsf = false
        virtualbox.customize ["modifyvm", :id, "--ioapic", "on", "--longmode", "on"]

        # Destroying the machine deletes its disks, so this is done once in its life.
        disk = File.join(__dir__, ".vagrant", "scratch.vdi")
        if server && !File.exist?(disk)
          virtualbox.customize ["createmedium", "disk", "--filename", disk, "--size", "8192"]
          virtualbox.customize ["storagectl", :id, "--name", "NVMe", "--add", "pcie", "--controller", "NVMe"]
          virtualbox.customize ["storageattach", :id, "--storagectl", "NVMe", "--port", "0",
                                "--type", "hdd", "--medium", disk]
        end
      end
    end
  end
end
