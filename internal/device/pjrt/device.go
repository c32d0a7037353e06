package pjrt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"

	features "golang.org/x/sys/cpu"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/diskcache"
	"github.com/axle/axle/internal/lru"
)

// Device is one device of a client. Beyond device.Device, it runs modules that axle did not write.
type Device struct {
	client     *client
	handle     handle
	info       device.Info
	log        *slog.Logger
	disk       *diskcache.Cache
	persistent bool // whether disk keeps anything
	counters   device.Counters
	queue      queue

	// background counts the calls whose callers were cancelled and have left, and the waits of holdForeign.
	background sync.WaitGroup

	memory memory
	shared sharing

	cacheMu     sync.Mutex
	executables map[*executable]struct{}
	cached      *lru.Cache[digest, *executable]
	building    map[digest]*build
	families    *lru.Cache[digest, *family]
}

type digest = [sha256.Size]byte

var cachedExecutables = 256 // a test lowers it

// describe returns what is known of a platform before it starts.
func describe(platform string) device.Info {
	gpu := platform == "cuda" || platform == "rocm"
	return device.Info{DTypes: dtype.All(), GPU: gpu, Discrete: platform != "cpu", FlushesTiny: !gpu}
}

// Open starts the platform's plugin, or joins the client that another Device has started.
func Open(platform string, index int, cfg device.Config) (device.Device, error) {
	p, err := loadPlugin(search(platform, cfg.PluginPath))
	if err != nil {
		return nil, err
	}
	c, err := acquireClient(p, cfg.PluginOptions)
	if err != nil {
		return nil, err
	}
	switch {
	case c.platform != platform:
		err = fmt.Errorf("%w, but for %s", wrongPlatform(p, platform), c.platform)
	case index < 0 || index >= len(c.devices):
		err = fault.New(fault.ErrUnavailable, "the plugin has %d devices, numbered from 0", len(c.devices))
	}
	if err != nil {
		c.release()
		return nil, err
	}

	d := &Device{client: c, handle: c.devices[index], log: cfg.Logger, persistent: cfg.CacheDir != "", executables: map[*executable]struct{}{}}
	if d.info, err = d.identify(index); err != nil {
		c.release()
		return nil, fault.New(fault.ErrUnavailable, "the PJRT plugin %s does not describe its device: %w", p.path, err)
	}
	if cfg.MemoryLimit > 0 && cfg.MemoryLimit < d.info.MaxAllocation {
		d.info.Memory, d.info.MaxAllocation = cfg.MemoryLimit, cfg.MemoryLimit
	}
	d.shared = d.findSharing()
	d.memory.live, d.memory.limit = map[*buffer]struct{}{}, d.info.MaxAllocation
	d.cached = lru.New(cachedExecutables, func(_ digest, e *executable) { d.unrefLocked(e) })
	d.building = map[digest]*build{}
	d.families = lru.New[digest, *family](cachedExecutables, nil)
	// Code for the CPU uses whatever instructions this one has.
	d.disk = diskcache.Open(cfg.CacheDir, fmt.Sprint(d.info.Name, features.X86, features.ARM64), p.build+d.info.Driver+os.Getenv("XLA_FLAGS"))
	d.log.Debug("opened a PJRT device", "spec", d.info.Spec, "plugin", p.path, "driver", d.info.Driver)
	return d, nil
}

// identify fails sooner than leave out a name, since names tell whose a saved executable is.
func (d *Device) identify(index int) (device.Info, error) {
	c := d.client
	info := describe(c.platform)
	info.Spec = "xla:" + c.platform
	if index > 0 {
		info.Spec += fmt.Sprint(":", index)
	}
	description, err := deviceGetDescription.call(c.plugin, queryArgs{of: d.handle})
	if err != nil {
		return info, err
	}
	kind, kindErr := c.text(deviceDescriptionKind, description.result)
	version, err := c.text(clientPlatformVersion, c.handle)
	if err = cmp.Or(kindErr, err); err != nil {
		return info, err
	}
	info.Name, info.Driver = "XLA "+kind, fmt.Sprintf("PJRT 0.%d (%s)", c.minor, version)
	if c.stablehlo != "" {
		info.Features = []string{"stablehlo " + c.stablehlo}
	}
	if a, err := deviceMemoryStats.call(c.plugin, deviceMemoryArgs{device: d.handle}); err == nil && a.hasLimit {
		info.Memory = a.limit
	} else if d.onHost() {
		info.Memory = cpu.List()[0].Memory
	}
	info.MaxAllocation = info.Memory
	if info.Memory == 0 {
		info.MaxAllocation = math.MaxInt64
	}
	return info, nil
}

// onHost reports whether buffers are in memory that Go can read.
func (d *Device) onHost() bool { return d.client.platform == "cpu" }

// dense reports whether buffers are row-major, with no tiles or padding.
func (d *Device) dense() bool { return d.onHost() || d.client.gpu }

// Info describes the device.
func (d *Device) Info() device.Info { return d.info }

// Trim does nothing: the plugin has the pool, and PJRT no way to shrink it.
func (d *Device) Trim() {}

// Stats counts one launch for each run of an executable, however many kernels it has.
func (d *Device) Stats(reset bool) device.Stats {
	s := d.counters.Read(reset)
	m := &d.memory
	m.Lock()
	defer m.Unlock()
	s.BuffersLive, s.BytesLive, s.BytesPeak = m.buffers, m.bytes, m.peak
	if reset {
		m.peak = m.bytes
	}
	return s
}

// Close waits for queued work and frees everything.
func (d *Device) Close() error {
	d.background.Wait()
	d.drain()
	d.dropAll()
	for e := range d.executables {
		d.client.destroy(loadedExecutableDestroy, e.handle)
	}
	d.client.release()
	return nil
}
