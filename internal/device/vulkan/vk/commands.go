package vk

import "unsafe"

// Command buffers all come from one pool, so only one goroutine at a time may call Submit and the methods in this file.

// record is often for a command.
func (d *Device) record(f function, args ...uintptr) { d.often(&d.scratch.recording, f, args...) }

// NewCommandBuffer allocates an empty command buffer.
func (d *Device) NewCommandBuffer() (CommandBuffer, error) {
	info := &commandBufferAllocateInfo{header: header{sType: typeCommandBufferAllocateInfo}, commandPool: d.commandPool, commandBufferCount: 1}
	var c CommandBuffer
	err := d.try(allocateCommandBuffers, d.handle, uintptr(unsafe.Pointer(info)), uintptr(unsafe.Pointer(&c)))
	return c, err
}

// FreeCommandBuffer frees a command buffer that is not queued.
func (d *Device) FreeCommandBuffer(c CommandBuffer) {
	d.call(freeCommandBuffers, d.handle, d.commandPool, 1, uintptr(unsafe.Pointer(&c)))
}

// Begin empties c and starts to record it, for one submission or for many.
func (d *Device) Begin(c CommandBuffer, once bool) error {
	info := &d.scratch.begin
	*info = commandBufferBeginInfo{header: header{sType: typeCommandBufferBeginInfo}}
	if once {
		info.flags = commandBufferUsageOneTimeSubmit
	}
	return d.tryOften(&d.scratch.recording, beginCommandBuffer, uintptr(c), uintptr(unsafe.Pointer(info)))
}

// End finishes recording, and reports whether any command failed.
func (d *Device) End(c CommandBuffer) error {
	return d.tryOften(&d.scratch.recording, endCommandBuffer, uintptr(c))
}

// Grid is a rectangle of workgroups.
type Grid struct{ X, Y, Width, Height uint32 }

// Dispatch records a launch of depth layers of a grid.
func (d *Device) Dispatch(c CommandBuffer, p Pipeline, push [PushWords]uint64, g Grid, depth int) {
	d.scratch.push = push
	d.record(cmdBindPipeline, uintptr(c), pipelineBindPointCompute, uintptr(p))
	d.record(cmdPushConstants, uintptr(c), d.layout, ShaderStageCompute, 0, 8*PushWords, uintptr(unsafe.Pointer(&d.scratch.push)))
	d.record(cmdDispatchBase, uintptr(c), uintptr(g.X), uintptr(g.Y), 0, uintptr(g.Width), uintptr(g.Height), uintptr(depth))
}

// Copy records a copy of at least one byte.
func (d *Device) Copy(c CommandBuffer, dst *Buffer, dstOffset int, src *Buffer, srcOffset, size int) {
	d.scratch.region = bufferCopy{uint64(srcOffset), uint64(dstOffset), uint64(size)}
	d.record(cmdCopyBuffer, uintptr(c), src.handle, dst.handle, 1, uintptr(unsafe.Pointer(&d.scratch.region)))
}

// Stages is a set of kinds of work.
type Stages uint32

// The kinds of work.
const (
	Kernels Stages = pipelineStageComputeShader
	Copies  Stages = pipelineStageTransfer
	Host    Stages = pipelineStageHost
)

func (s Stages) access() (mask uint32) {
	if s&Kernels != 0 {
		mask |= accessShaderRead | accessShaderWrite
	}
	if s&Copies != 0 {
		mask |= accessTransferRead | accessTransferWrite
	}
	if s&Host != 0 {
		mask |= accessHostRead
	}
	return mask
}

// Barrier makes later work of the kinds in after wait for, and see the writes of, all earlier work on the queue
// of the kinds in before.
func (d *Device) Barrier(c CommandBuffer, before, after Stages) {
	barrier := &d.scratch.barrier
	*barrier = memoryBarrier{header{sType: typeMemoryBarrier}, before.access() & (accessShaderWrite | accessTransferWrite), after.access()}
	d.record(cmdPipelineBarrier, uintptr(c), uintptr(before), uintptr(after), 0, 1, uintptr(unsafe.Pointer(barrier)), 0, 0, 0, 0)
}
