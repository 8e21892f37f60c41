# SPDX-License-Identifier: GPL-2.0-only
VERSION = 6
PATCHLEVEL = 12
SUBLEVEL = 7

# Just enough of kbuild's interface to test what drives it. "Compiling" is copying, a file with
# #error in it fails, and each compilation is appended to $(O)/compiled. The options that exist
# are those named in Kconfig. Whatever is under drivers/ is "built with the plugin".

sources := $(wildcard init/*.c drivers/*.c)

tinyconfig:
	@echo CONFIG_TINY=y >$(O)/.config

olddefconfig:
	@grep -wFf Kconfig $(O)/.config >$(O)/.config.new; mv $(O)/.config.new $(O)/.config

$(O)/%.o: %.c
	@echo "  CC      $*.o"
	@mkdir -p $(@D)
	@! grep -Hn '#error' $<
	@cp $< $@
	@echo "gcc $(if $(filter drivers/%,$<),-fplugin=fake.so)" >$(@D)/.$(@F).cmd
	@echo $< >>$(O)/compiled

bzImage: $(sources:%.c=$(O)/%.o)
	@mkdir -p $(O)/arch/x86/boot $(O)/include/config
	@cat $^ | tee $(O)/vmlinux >$(O)/arch/x86/boot/bzImage
	@echo 6.12.7 >$(O)/include/config/kernel.release
	@cd $(O) && touch System.map modules.builtin modules.builtin.modinfo

modules modules_prepare:
	@touch $(O)/modules.order

.SECONDARY:
fs/%.ko: $(O)/fs/%.o
	@! grep -q built_in $< || { echo 'ERROR: modpost: missing MODULE_LICENSE() in fs/$*.o'; \
		echo "make: Target '$@' not remade because of errors."; false; }
	@cp $< $(O)/$@
