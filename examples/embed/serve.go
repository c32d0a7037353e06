package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// transferTime is what a client gets to send its request, and again to take the answer.
const transferTime = 10 * time.Second

// serve runs s until ctx ends. Then it takes no new requests, and finishes those that it has.
func serve(ctx context.Context, s *service, address string, stdout io.Writer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	longest := s.timeout + 2*transferTime
	server := &http.Server{Handler: s.routes(), ReadTimeout: transferTime, WriteTimeout: longest, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Fprintf(stdout, "serving on %s at http://%s\n", s.dev, listener.Addr())

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), longest)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace))
}
