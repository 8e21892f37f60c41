# SPDX-License-Identifier: GPL-2.0-only
# Print what Vagrant's own VirtualBox classes make of the Vagrantfile, as JSON. With no VirtualBox
# installed, `vagrant validate` would accept anything.
require "json"
require "vagrant"

environment = Vagrant::Environment.new(cwd: ARGV[0])
report = environment.machine_names.to_h do |name|
  config = environment.vagrantfile.machine_config(name, :virtualbox, environment.boxes, nil, false)[:config]
  provider = config.vm.get_provider_config(:virtualbox)
  machine = Struct.new(:name, :env, :config, :provider_name).new(name, environment, config, :virtualbox)
  [name, {
    class: provider.class.name,
    errors: provider.validate(machine).values.flatten,
    commands: provider.customizations.map { |_, command| command.join(" ") },
    forwarded: config.vm.networks.select { |kind, _| kind == :forwarded_port }.map { |_, port| port[:host_ip] },
  }]
end
puts JSON.generate(report)
