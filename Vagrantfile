# SPDX-License-Identifier: GPL-2.0-only
# A server and a client on a private link, sized from config.py. See docs/vagrant.md.

require "json"
require "rexml/document"

# vagrant-libvirt 0.12 searches a list of disks at once, and Debian 13's REXML looks at the first
# alone. `destroy` would then leave the server's second disk, on which the next `up` fails.
module AdelieSearchEveryNode
  def match(nodes, *rest)
    nodes.is_a?(Array) ? nodes.flat_map { |node| super(node, *rest) } : super
  end
end
REXML::XPath.singleton_class.prepend(AdelieSearchEveryNode)

# HashiCorp's launcher changes the environment in ways that would confuse the programs that we run,
# and saves the user's. A distribution's Vagrant has no launcher.
def adelie_environment
  Vagrant.original_env.empty? ? ENV.to_h : Vagrant.original_env
end

def adelie_run(*command)
  output = IO.popen(adelie_environment, command, chdir: __dir__, unsetenv_others: true, &:read)
  abort "`#{command.join(' ')}` failed. The message above says why." unless $?.success?
  output
end

# The box's NVMe controller is part of VirtualBox since 7.2, which Vagrant knows since 2.4.9.
def adelie_check_virtualbox
  instead = "Or use libvirt, as docs/vagrant.md describes."
  program = Vagrant::Util::Which.which("VBoxManage") or
    abort "Vagrant is to use VirtualBox, and VBoxManage is not on PATH.\n" \
          "Next: Install VirtualBox 7.2 or later. #{instead}"
  # Warnings may come before the version.
  said = IO.popen(adelie_environment, [program, "--version"], unsetenv_others: true, err: %i[child out], &:read)
  found = said.scrub[/^\d+\.\d+\.\d+/] or
    abort "`VBoxManage --version` gave no version.\n#{said.scrub.gsub(/^/, '  | ').chomp}\n" \
          "Next: Install VirtualBox again. #{instead}"

  causes, steps = [
    [found, "7.2", "VirtualBox #{found} is too old: the machines need the NVMe controller of 7.2.",
     "Install VirtualBox 7.2 or later, from virtualbox.org."],
    [Vagrant::VERSION, "2.4.9", "Vagrant #{Vagrant::VERSION} is too old: it cannot drive VirtualBox 7.2.",
     "Install Vagrant 2.4.9 or later, from HashiCorp."],
  ].filter_map { |has, needs, *text| text if Gem::Version.new(has) < Gem::Version.new(needs) }.transpose
  abort "#{causes.join("\n")}\nNext: #{steps.join(' ')} #{instead}" if causes
end

# Vagrant chooses the provider only after it has read this file, so foresee its choice.
def adelie_provider(made)
  named = ARGV.join(" ")[/--provider[ =](\S+)/, 1]
  chosen = [made, named, ENV["VAGRANT_DEFAULT_PROVIDER"]].find { |name| !name.to_s.empty? }
  return chosen if chosen
  return "virtualbox" unless Vagrant.plugin("2").manager.providers.key?(:libvirt)

  preferred = ENV.fetch("VAGRANT_PREFERRED_PROVIDERS", "").split(",").map(&:strip) & %w[libvirt virtualbox]
  preferred == ["virtualbox"] && Vagrant::Util::Which.which("VBoxManage") ? "virtualbox" : "libvirt"
end

records = File.expand_path(ENV.fetch("VAGRANT_DOTFILE_PATH", ".vagrant"), __dir__)
made = Dir.glob("machines/{server,client}/*/id", base: records).map { |id| id.split("/")[2] }
provider = adelie_provider(made.first) if ARGV.include?("up")
adelie_check_virtualbox if provider == "virtualbox"

$stderr.print adelie_run("scripts/setup")
pair = JSON.parse(adelie_run(".venv/bin/adelie", "describe-machines", *(provider == "libvirt" ? ["--try-kvm"] : [])))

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

        # A machine keeps the driver that it was made with, and this mode suits both.
        libvirt.driver = pair["kvm"] ? "kvm" : "qemu"
        libvirt.cpu_mode = "maximum"

        if server
          # libvirt has no NVMe controller. It makes and labels a disk, which the guest leaves
          # alone, and QEMU's controller shares that. The last disk's nodes have the number 1.
          # A raw disk has a -storage node in libvirt 9 and 11, but a -format node only in 9.
          libvirt.storage :file, size: "8G", type: "raw", shareable: true
          libvirt.qemuargs value: "-device"
          libvirt.qemuargs value: "nvme,drive=libvirt-1-storage,share-rw=on,serial=scratch,addr=0x10"
        end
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
        # An import gives the controller 30 ports, and the guest would probe each.
        virtualbox.customize ["storagectl", :id, "--name", "SATA", "--portcount", "1"]
        virtualbox.customize ["modifyvm", :id, "--uart1", "0x3f8", "4",
                              "--uartmode1", "file", File.join(records, "#{name}.console")]
      end
    end
  end
end
