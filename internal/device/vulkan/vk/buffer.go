package vk

import (
	"errors"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// Buffer is a buffer with an allocation of its own.
type Buffer struct {
	Address uint64 // on the device
	Mapped  []byte // nil unless asked for

	handle, memory uintptr
}

// NewBuffer allocates from the first of the memory types that buffers may use and that has room.
func (d *Device) NewBuffer(size int, memoryTypes []uint32, mapped bool) (b *Buffer, err error) {
	b = &Buffer{}
	b.handle, err = d.create(createBuffer, unsafe.Pointer(&bufferCreateInfo{
		header: header{sType: typeBufferCreateInfo}, size: uint64(size),
		usage: bufferUsageTransferSrc | bufferUsageTransferDst | bufferUsageStorageBuffer | bufferUsageShaderDeviceAddress,
	}))
	if err == nil {
		err = d.back(b, memoryTypes)
	}
	if err == nil && mapped {
		var host uintptr
		if err = d.try(mapMemory, d.handle, b.memory, 0, uintptr(size), 0, uintptr(unsafe.Pointer(&host))); err == nil {
			b.Mapped = unsafe.Slice((*byte)(native.Pointer(host)), size)
		}
	}
	if err != nil {
		d.FreeBuffer(b)
		return nil, err
	}
	info := &bufferDeviceAddressInfo{header{sType: typeBufferDeviceAddressInfo}, b.handle}
	b.Address = uint64(d.call(getBufferDeviceAddress, d.handle, uintptr(unsafe.Pointer(info))))
	return b, nil
}

// back allocates b's memory and binds it.
func (d *Device) back(b *Buffer, memoryTypes []uint32) error {
	var needs memoryRequirements
	d.call(getBufferMemoryRequirements, d.handle, b.handle, uintptr(unsafe.Pointer(&needs)))
	flags := &memoryAllocateFlagsInfo{header: header{sType: typeMemoryAllocateFlagsInfo}, flags: memoryAllocateDeviceAddress}
	err := fault.New(fault.ErrOutOfMemory, "no heap can hold a buffer of %d bytes", needs.size)
	for _, t := range memoryTypes {
		if needs.memoryTypeBits>>t&1 == 0 || needs.size > d.Memory.MemoryHeaps[d.Memory.MemoryTypes[t].HeapIndex].Size {
			continue
		}
		info := &memoryAllocateInfo{header{typeMemoryAllocateInfo, unsafe.Pointer(flags)}, needs.size, t}
		if b.memory, err = d.create(allocateMemory, unsafe.Pointer(info)); err == nil {
			return d.try(bindBufferMemory, d.handle, b.handle, b.memory, 0)
		}
		if !errors.Is(err, fault.ErrOutOfMemory) {
			break
		}
	}
	return err
}

// FreeBuffer frees a buffer that no queued work uses.
func (d *Device) FreeBuffer(b *Buffer) {
	d.destroy(destroyBuffer, b.handle)
	d.destroy(freeMemory, b.memory)
}

// Words views size bytes of the mapping from offset on. Both are multiples of eight.
func (b *Buffer) Words(offset, size int) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(&b.Mapped[offset : offset+size][0])), size/8)
}
