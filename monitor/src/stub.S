/* SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause */
/*
 * From the PVH entry state (32-bit, no paging, %ebx at hvm_start_info) to the
 * 64-bit boot protocol (long mode, %rsi at boot_params).
 *
 * The kernel's own PVH entry would do the same, but it does not set KASLR_FLAG,
 * and it fails above 1 GiB. stub.rs has filled in what the host knows, and gives
 * the names in braces: the addresses of fields, and their offsets.
 */
	.pushsection .rodata.adelie_stub, "a"

	.set	ORIGIN, {code}

	.macro	say start, end
	mov	$ORIGIN + \start - adelie_stub_start, %esi
	mov	$\end - \start, %ecx
	mov	$0x3f8, %dx
	rep outsb
	.endm

	.code32
	.globl	adelie_stub_start, adelie_stub_end
adelie_stub_start:
	cld
	mov	{cmdline}(%ebx), %eax
	mov	%eax, {cmd_line_ptr}
	mov	{rsdp}(%ebx), %eax
	mov	%eax, {acpi_rsdp_addr}

	/* Compare each word of the command line, at %edx, with each pattern, at %ebp. */
	mov	{cmdline}(%ebx), %edx
	test	%edx, %edx
	jz	.Linitramfs
.Lword:
	mov	${patterns}, %ebp
.Lpattern:
	mov	%edx, %esi
	mov	%ebp, %edi
.Lletter:
	lodsb
	cmp	$0x20, %al
	ja	.Lcompare
	mov	$0x20, %al			/* Whatever ends a word */
.Lcompare:
	scasb
	jne	.Lnext_pattern
	cmpb	$0, (%edi)
	jne	.Lletter
	cmp	${patterns}, %ebp			/* The first is no5lvl. */
	jne	.Lunheeded
	movl	$0, {five_levels}
.Lnext_pattern:
	add	${pattern_bytes}, %ebp
	cmpb	$0, (%ebp)
	jne	.Lpattern
.Lnext_word:
	mov	(%edx), %al
	inc	%edx
	cmp	$0x22, %al			/* The kernel skips a quotation mark. */
	je	.Lword
	cmp	$0x20, %al
	ja	.Lnext_word
	test	%al, %al
	jnz	.Lword

	/* The initramfs has to be above the kernel. */
.Linitramfs:
	cmpl	$0, {nr_modules}(%ebx)
	je	.Lmemory_map
	mov	{modlist}(%ebx), %esi
	mov	{module_size}(%esi), %eax
	mov	%eax, {ramdisk_size}
	mov	{module_addr}(%esi), %eax
	mov	%eax, {ramdisk_image}
	cmp	{kernel_end}, %eax
	jb	.Lrefuse

	/* Copy the map, and count in %ebp the RAM that holds the whole kernel. */
.Lmemory_map:
	mov	{memmap_entries}(%ebx), %edx
	lea	-1(%edx), %eax
	cmp	${e820_max}, %eax
	jae	.Lrefuse
	mov	%dl, {e820_entries}
	mov	{memmap}(%ebx), %esi
	mov	${e820_table}, %edi
	xor	%ebp, %ebp
.Lrange:
	cmpl	${ram}, {range_type}(%esi)
	jne	.Lcopy
	cmpl	$0, {range_addr} + 4(%esi)
	jne	.Lcopy
	mov	{range_addr}(%esi), %eax
	cmp	{kernel_start}, %eax
	ja	.Lcopy
	add	{range_size}(%esi), %eax
	cmp	{kernel_end}, %eax
	jb	.Lcopy
	inc	%ebp
.Lcopy:						/* A range begins as an E820 entry does. */
	mov	${e820_bytes} / 4, %ecx
	rep movsl
	add	${range_bytes} - {e820_bytes}, %esi
	dec	%edx
	jnz	.Lrange
	test	%ebp, %ebp
	jz	.Lrefuse

	/* Five levels, if the kernel and the CPU both have them */
	mov	$1 << 5, %esi			/* CR4.PAE */
	mov	${pml4}, %edi
	cmpl	$0, {five_levels}
	je	.Lpaging
	xor	%eax, %eax
	cpuid
	cmp	$7, %eax
	jb	.Lpaging
	mov	$7, %eax
	xor	%ecx, %ecx
	cpuid
	bt	$16, %ecx
	jnc	.Lpaging
	or	$1 << 12, %esi			/* CR4.LA57 */
	mov	${pml5}, %edi
.Lpaging:
	mov	%esi, %cr4
	mov	%edi, %cr3
	mov	$0xc0000080, %ecx		/* EFER */
	rdmsr
	bts	$8, %eax			/* LME */
	wrmsr
	lgdt	ORIGIN + .Lgdt - adelie_stub_start
	mov	$0x80050033, %eax		/* The kernel's CR0_STATE */
	mov	%eax, %cr0
	ljmp	$0x10, $ORIGIN + .Llong_mode - adelie_stub_start

	/* Say why on the first serial port, and reset by a triple fault. */
.Lunheeded:
	say	.Lcannot, .Lcannot_end
	mov	%ebp, %esi
	mov	%edi, %ecx
	sub	%ebp, %ecx
	rep outsb
	say	.Lleave_out, .Lleave_out_end
	jmp	.Lreset
.Lrefuse:
	say	.Lmessage, .Lmessage_end
.Lreset:
	lidt	ORIGIN + .Lno_idt - adelie_stub_start
	ud2

	.code64
.Llong_mode:
	mov	${boot_params}, %esi
	jmp	*{entry}

	/* The first entry is never used, so it holds the table's own descriptor. */
	.balign	8
.Lgdt:
	.word	31
	.long	ORIGIN + .Lgdt - adelie_stub_start
	.word	0
.Lno_idt:
	.quad	0
	.quad	0x00af9b000000ffff		/* __BOOT_CS */
	.quad	0x00cf93000000ffff		/* __BOOT_DS */
.Lmessage:
	.ascii	"adelie-monitor: the kernel is not in this guest's free memory.\r\n"
	.ascii	"Next: give the loader the same memory size and initramfs as QEMU.\r\n"
.Lmessage_end:
.Lcannot:
	.ascii	"adelie-monitor: only a bzImage's own loader can honour "
.Lcannot_end:
.Lleave_out:
	.ascii	"\r\nNext: take that off the kernel's command line, or boot the bzImage.\r\n"
.Lleave_out_end:
adelie_stub_end:
	.popsection
