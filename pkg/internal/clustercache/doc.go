// Package clustercache is controller-runtime's cache for one spoke, built to be had a thousand times over.
//
// It lists and watches with client-go's reflectors, as the stock cache does, and differs from that in four ways:
//
//   - Event handlers run on the reflector's goroutine, so a handler costs no goroutine and no buffer.
//   - A lazy informer opens no watch until it is needed.
//   - Each informer says why it is failing. A read returns that error, where the stock cache would wait for ever.
//   - Objects count against the cluster's memory limit as they arrive.
//
// Package fleet makes one [Cache] for each connection. Informers retry by themselves, so a caller that gets an error from a
// read only has to try again later.
package clustercache
