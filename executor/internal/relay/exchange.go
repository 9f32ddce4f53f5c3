package relay

import (
	"context"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// exchange is a call with one request and one reply, which the relay looks into.
type exchange struct {
	provider *provider
	to       *process
	// service is the part of a method's name that tells the protocol.
	service string
	request frame
}

// intercept has reply answer a call in the provider's place.
func (p *provider) intercept(call grpc.ServerStream, method string, to *process, reply func(context.Context, exchange) (frame, error)) error {
	x := exchange{provider: p, to: to, service: path.Dir(method)}
	if err := call.RecvMsg(&x.request); err != nil {
		return err
	}
	if err := p.awaitReady(call.Context(), to); err != nil {
		return err
	}
	answer, err := reply(call.Context(), x)
	if err != nil {
		return err
	}
	return call.SendMsg(&answer)
}

// ask makes a call on the process that the exchange is meant for.
func (x exchange) ask(ctx context.Context, name string, request frame) (frame, error) {
	var reply frame
	if err := x.to.conn.Invoke(ctx, path.Join(x.service, name), &request, &reply); err != nil {
		return nil, x.to.explain(err)
	}
	return reply, nil
}

func (p *provider) awaitReady(ctx context.Context, to *process) error {
	if err := to.awaitReady(ctx); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	if to.protocol != p.schemas.Protocol {
		return status.Errorf(codes.Unavailable, "%s now speaks protocol %d", p.address, to.protocol)
	}
	return nil
}
