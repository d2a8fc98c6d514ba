"""Records a worker from the inside without changing its behavior.

The probe uses no socket, lock or patched call inside a task, and never yields there.
"""
