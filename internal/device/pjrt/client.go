package pjrt

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// client is a plugin's runtime. Devices opened with the same plugin and options share one, so that buffers
// can be copied between them and a GPU has one allocator.
type client struct {
	*plugin
	handle   handle
	platform string
	devices  []handle

	key   string
	users int // under clients
}

var clients = struct {
	sync.Mutex
	byKey map[string]*client
}{byKey: map[string]*client{}}

// withDefaults keeps a GPU's plugin from taking most of its memory at once, unless the caller asks for that.
func withDefaults(gpu bool, given map[string]any) map[string]any {
	options := map[string]any{}
	if gpu {
		options["preallocate"] = false
	}
	maps.Copy(options, given)
	return options
}

func acquireClient(p *plugin, given map[string]any) (*client, error) {
	options := withDefaults(p.gpu, given)
	key := fmt.Sprintf("%p %#v", p, options)

	clients.Lock()
	defer clients.Unlock()
	c := clients.byKey[key]
	if c == nil {
		var err error
		if c, err = newClient(p, options); err != nil {
			return nil, err
		}
		c.key, clients.byKey[key] = key, c
	}
	c.users++
	return c, nil
}

func newClient(p *plugin, options map[string]any) (*client, error) {
	// XLA's CPU plugin ends the process over these, where the GPU plugins return an error.
	if count, ok := options["cpu_device_count"]; ok {
		if n, ok := count.(int); !ok || n < 1 || n > 1024 {
			return nil, fmt.Errorf("the plugin option cpu_device_count is %#v; it must be an int from 1 to 1024", count)
		}
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	values, err := clientOptions(options, &pins)
	if err != nil {
		return nil, err
	}
	var created createArgs
	native.Guard(func() { created, err = clientCreate.call(p, createArgs{options: spanOf(values)}) })
	if err != nil {
		return nil, fault.New(fault.ErrUnavailable, "the PJRT plugin %s made no client: %w", p.path, err)
	}
	platform, nameErr := p.text(clientPlatformName, created.client)
	found, err := clientAddressableDevices.call(p, devicesArgs{client: created.client})
	if err = cmp.Or(nameErr, err); err != nil {
		p.destroy(clientDestroy, created.client)
		return nil, fault.New(fault.ErrUnavailable, "the PJRT plugin %s lists no devices: %w", p.path, err)
	}
	return &client{
		plugin: p, handle: created.client, devices: slices.Clone(found.devices.slice()),
		platform: strings.ToLower(platform),
	}, nil
}

func (c *client) retain() {
	clients.Lock()
	defer clients.Unlock()
	c.users++
}

func (c *client) release() {
	clients.Lock()
	defer clients.Unlock()
	if c.users--; c.users == 0 {
		delete(clients.byKey, c.key)
		c.destroy(clientDestroy, c.handle)
	}
}
