# SPDX-License-Identifier: GPL-2.0-only
# validate.rb CHECKOUT [WORD...]
# Print what Vagrant's own VirtualBox classes make of the Vagrantfile, as JSON. The Vagrantfile takes
# the words for Vagrant's command line. With no VirtualBox, `vagrant validate` would accept anything.
require "json"
require "vagrant"

environment = Vagrant::Environment.new(cwd: ARGV.shift)
report = environment.machine_names.to_h do |name|
  config = environment.vagrantfile.machine_config(name, :virtualbox, environment.boxes, nil, false)[:config]
  provider = config.vm.get_provider_config(:virtualbox)
  machine = Struct.new(:name, :env, :config, :provider_name).new(name, environment, config, :virtualbox)
  [name, {
    class: provider.class.name,
    errors: provider.validate(machine).values.flatten,
    commands: provider.customizations.map { |_, command| command.map { |word| word == :id ? name : word.to_s } },
    nic_type: provider.default_nic_type,
    networks: config.vm.networks.group_by(&:first).transform_values { |all| all.map(&:last) },
  }]
end
puts JSON.generate(report)
