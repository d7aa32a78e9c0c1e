//go:build unix

package cluster_test

import (
	"net"
	"sync"
	"testing"
)

// A condition is what a route does with its connections.
type condition int

const (
	flowing condition = iota
	// severed ends them, and each new one at once.
	severed
	// silent passes nothing on, not even their end. What it holds back arrives late, if the route flows next.
	silent
)

// A route is a proxy for the connections that one node makes to another. Raft's messages in the other
// direction take a route of their own, so to cut only one is a one-way cut.
type route struct {
	listener net.Listener
	to       string
	running  sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond
	condition condition
	conns     map[net.Conn]bool
}

func (c *trio) addRoutes() {
	for _, from := range c.nodes {
		from.Routes = map[string]string{}
		for _, to := range c.besides(from) {
			r := newRoute(c.t, to.Addr)
			c.routes[[2]*process{from, to}], from.Routes[to.Addr] = r, r.listener.Addr().String()
		}
	}
}

// setRoutes puts the routes from some nodes to some others in a condition.
func (c *trio) setRoutes(from, to []*process, condition condition) {
	for _, a := range from {
		for _, b := range to {
			if a != b {
				c.routes[[2]*process{a, b}].set(condition)
			}
		}
	}
}

// isolate does so for all routes from and to a node.
func (c *trio) isolate(p *process, condition condition) {
	c.setRoutes([]*process{p}, c.nodes, condition)
	c.setRoutes(c.nodes, []*process{p}, condition)
}

func newRoute(t *testing.T, to string) *route {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &route{listener: listener, to: to, conns: map[net.Conn]bool{}}
	r.changed = sync.NewCond(&r.mu)
	r.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.carry(conn) })
		}
	})
	t.Cleanup(func() {
		r.set(severed)
		must(t, listener.Close())
		r.running.Wait()
	})
	return r
}

func (r *route) set(condition condition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.condition = condition
	if condition == severed {
		for conn := range r.conns {
			_ = conn.Close() // perhaps for the second time
			delete(r.conns, conn)
		}
	}
	r.changed.Broadcast()
}

// heal lets the route flow, with or without what it has held back.
func (r *route) heal(loses bool) {
	r.mu.Lock()
	held := r.condition == silent
	r.mu.Unlock()
	if held && loses {
		r.set(severed)
	}
	r.set(flowing)
}

// passes waits out a silence, and reports whether a connection has outlived that.
func (r *route) passes(conn net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.condition == silent && r.conns[conn] {
		r.changed.Wait()
	}
	return r.conns[conn]
}

func (r *route) track(conn net.Conn, open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if open && r.condition != severed {
		r.conns[conn] = true
		return
	}
	_ = conn.Close() // perhaps for the second time
	delete(r.conns, conn)
}

func (r *route) carry(near net.Conn) {
	r.track(near, true)
	defer r.track(near, false)
	if !r.passes(near) {
		return
	}
	far, err := net.Dial("tcp", r.to)
	if err != nil {
		return
	}
	r.track(far, true)
	r.running.Go(func() { r.pump(near, far) })
	r.pump(far, near)
}

func (r *route) pump(to, from net.Conn) {
	defer r.track(to, false)
	for buf := make([]byte, 32<<10); ; {
		length, err := from.Read(buf)
		if !r.passes(from) || err != nil {
			return
		}
		if _, err := to.Write(buf[:length]); err != nil {
			return
		}
	}
}
