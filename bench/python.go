package bench

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// The scripts are built in so that the command can be copied to a machine without Go.
//
//go:embed peers/*.py
var scripts embed.FS

// pythonPeer is a running peers/serve.py, which answers each line of JSON with another.
type pythonPeer struct {
	name     string
	folder   string
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

// StartPython starts the peer in peers/peer_NAME.py, on the GPU or the CPU.
func StartPython(ctx context.Context, python, name string, gpu bool) (Peer, error) {
	folder, err := os.MkdirTemp("", "axle-bench")
	if err != nil {
		return nil, err
	}
	device := "cpu"
	if gpu {
		device = "gpu"
	}
	p := &pythonPeer{folder: folder}
	p.process = exec.CommandContext(ctx, python, filepath.Join(folder, "peers", "serve.py"), name, device)
	p.process.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)))
	if err := p.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("peer %s did not start in %s: %w", name, python, err), p.Close())
	}
	return p, nil
}

func (p *pythonPeer) start() (err error) {
	if err := os.CopyFS(p.folder, scripts); err != nil {
		return err
	}
	if p.requests, err = p.process.StdinPipe(); err != nil {
		return err
	}
	replies, err := p.process.StdoutPipe()
	if err != nil {
		return err
	}
	p.replies, p.process.Stderr = json.NewDecoder(replies), os.Stderr
	if err := p.process.Start(); err != nil {
		return err
	}
	return p.replies.Decode(&p.name)
}

func (p *pythonPeer) Name() string { return p.name }

func (p *pythonPeer) Measure(_ context.Context, w *Workload, m Method) (Result, error) {
	var reply *Result
	err := json.NewEncoder(p.requests).Encode(map[string]any{"workload": w, "method": m, "samples": samples})
	if err == nil {
		err = p.replies.Decode(&reply)
	}
	switch {
	case err != nil:
		return Result{}, fmt.Errorf("%s stopped: %w", p.name, err)
	case reply == nil:
		return Result{}, errors.ErrUnsupported
	}
	return *reply, nil
}

func (p *pythonPeer) Close() (err error) {
	if p.process.Process != nil {
		err = errors.Join(p.requests.Close(), p.process.Wait())
	}
	return errors.Join(err, os.RemoveAll(p.folder))
}
