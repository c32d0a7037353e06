package qnn

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/axle/axle/internal/native/qnnapi"
)

// Context is a loaded context binary.
type Context struct {
	life    *life
	runtime *Runtime // keeps it from the collector
	binary  *qnnapi.BinaryInfo
	native  *qnnapi.Context

	retrieving sync.Mutex
	executors  []*executor // in the order of binary.Graphs; nil until retrieved
}

// LoadFile loads a context binary. The file is mapped, not read into the heap, and only until LoadFile returns.
func (rt *Runtime) LoadFile(path string) (*Context, error) {
	var c *Context
	err := withMapped(path, func(data []byte) (err error) {
		c, err = rt.load(data)
		return err
	})
	return c, failed("load "+path, err)
}

// Load loads a context binary, and keeps no reference to it.
func (rt *Runtime) Load(binary []byte) (*Context, error) {
	c, err := rt.load(binary)
	return c, failed("load a QNN context", err)
}

func (rt *Runtime) load(data []byte) (*Context, error) {
	if err := rt.life.enter(); err != nil {
		return nil, err
	}
	defer rt.life.leave(rt)
	binary, err := rt.system.Describe(data)
	if err != nil {
		return nil, err
	}
	native, err := rt.backend.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%w; the binary is from SDK %s for back end %s and chip %s, and this is SDK %s with back end %s",
			err, binary.BuildID, binary.Backend, chip(binary), rt.info.BuildID, rt.info.Backend)
	}
	c := &Context{runtime: rt, binary: binary, native: native, executors: make([]*executor, len(binary.Graphs))}
	c.life = begin(c, &life{kind: "context", parent: rt.life, count: &stats.Contexts, free: native.Free})
	return c, nil
}

// Info describes the binary and its graphs, also once the context is closed.
func (c *Context) Info() BinaryInfo { return describeBinary(c.binary) }

// Graph retrieves a graph by name. The empty name stands for the only one.
func (c *Context) Graph(name string) (*Graph, error) {
	g, err := c.graph(name)
	return g, failed("retrieve a QNN graph", err)
}

func (c *Context) graph(name string) (*Graph, error) {
	if err := c.life.enter(); err != nil {
		return nil, err
	}
	defer c.life.leave(c)
	i, err := c.Info().find(name)
	if err != nil {
		return nil, err
	}
	e, err := c.executor(i)
	if err != nil {
		return nil, err
	}
	g := &Graph{context: c, executor: e, info: c.binary.Graphs[i]}
	g.life = begin(g, &life{kind: "graph", parent: c.life, count: &stats.Graphs})
	return g, nil
}

func (c *Context) executor(i int) (*executor, error) {
	c.retrieving.Lock()
	defer c.retrieving.Unlock()
	if c.executors[i] == nil {
		g, err := c.native.Retrieve(&c.binary.Graphs[i])
		if err != nil {
			return nil, err
		}
		c.executors[i] = &executor{native: g, turn: make(chan struct{}, 1)}
	}
	return c.executors[i], nil
}

// Closed reports whether the context or its runtime has been closed.
func (c *Context) Closed() bool { return c.life.check() != nil }

// Close waits for the calls in flight, and frees the context with its graphs.
func (c *Context) Close() error { return c.life.close() }

// Graph describes the graph that [Context.Graph] would retrieve.
func (b BinaryInfo) Graph(name string) (GraphInfo, error) {
	i, err := b.find(name)
	if err != nil {
		return GraphInfo{}, failed("find a QNN graph", err)
	}
	return b.Graphs[i], nil
}

func (b BinaryInfo) find(name string) (int, error) {
	var names []string
	for _, g := range b.Graphs {
		names = append(names, g.Name)
	}
	switch i := slices.Index(names, name); {
	case i >= 0:
		return i, nil
	case len(names) == 0:
		return 0, errors.New("the binary has no graphs")
	case name != "":
		return 0, fmt.Errorf("the binary has no graph %q; it has %q", name, names)
	case len(names) > 1:
		return 0, fmt.Errorf("the binary has %d graphs, so name one of %q", len(names), names)
	}
	return 0, nil
}
