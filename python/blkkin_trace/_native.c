/* SPDX-License-Identifier: MIT */
/* libblkkin's calls, as _native.pyi describes them. The GIL guards every span. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pthread.h>

#include <blkkin/http.h>
#include <blkkin/thread.h>

#define SERVICE "blkkin_trace.service"

typedef struct {
	PyObject_HEAD
	/* Only a root uses more of it than its `span`. */
	struct blkkin_request request;
	struct blkkin_caller caller;
	unsigned int forks;
} Span;

static PyTypeObject span_type;

/* The child of a fork leaves the spans that it inherits for the parent to end. */
static unsigned int forks;

static void count_fork(void)
{
	forks++;
}

/* A request must not fail only because it is sampled, so any object will do. */
static PyObject *encode(PyObject *object)
{
	PyObject *text = PyObject_Str(object), *bytes;

	if (!text && PyErr_ExceptionMatches(PyExc_Exception)) {
		PyErr_Clear();
		text = PyUnicode_FromFormat("<%s>", Py_TYPE(object)->tp_name);
	}
	bytes = text ? PyUnicode_AsEncodedString(text, NULL, "backslashreplace") : NULL;
	Py_XDECREF(text);
	return bytes;
}

/* For PyArg_ParseTuple(). What cannot be a header's value becomes a malformed one. */
static int to_header(PyObject *object, void *result)
{
	const char **value = result;

	if (object == Py_None)
		*value = NULL;
	else if (PyUnicode_Check(object) && PyUnicode_IS_ASCII(object) &&
		 strlen(PyUnicode_DATA(object)) == (size_t)PyUnicode_GET_LENGTH(object))
		*value = PyUnicode_DATA(object);
	else
		*value = "?";
	return 1;
}

static int to_service(PyObject *object, void *result)
{
	struct blkkin_volume **service = result;

	*service = object == Py_None ? NULL : PyCapsule_GetPointer(object, SERVICE);
	return object == Py_None || *service;
}

static PyObject *span_begin_request(Span *self, PyObject *arguments)
{
	struct blkkin_volume *service;
	int op;

	if (!PyArg_ParseTuple(arguments, "O&i", to_service, &service, &op))
		return NULL;
	self->forks = forks;
	blkkin_request_begin(&self->request, service, BLKKIN_APP_REQUEST, op, 0, 0);
	if (self->request.volume && !blkkin_traced(&self->request.span))
		self->caller.decision = BLKKIN_NOT_SAMPLED;
	Py_RETURN_NONE;
}

static PyObject *span_begin_serving(Span *self, PyObject *arguments)
{
	struct blkkin_headers_in in;
	struct blkkin_volume *service;
	enum blkkin_header_form form;
	int op;

	if (!PyArg_ParseTuple(arguments, "O&iO&O&O&O&O&O&", to_service, &service, &op, to_header,
			      &in.traceparent, to_header, &in.b3, to_header, &in.x_b3_traceid,
			      to_header, &in.x_b3_spanid, to_header, &in.x_b3_sampled, to_header,
			      &in.x_b3_flags))
		return NULL;
	self->forks = forks;
	form = blkkin_headers_read(&self->caller, &in);
	blkkin_request_serve(&self->request, service, op, &self->caller);
	return PyBool_FromLong(form == BLKKIN_TRACEPARENT);
}

static PyObject *span_begin(Span *self, PyObject *arguments)
{
	unsigned int stage;
	Span *parent;

	if (!PyArg_ParseTuple(arguments, "O!I", &span_type, &parent, &stage))
		return NULL;
	self->forks = forks;
	self->caller = parent->caller;
	blkkin_begin_named(&self->request.span, &parent->request.span, stage, NULL);
	Py_RETURN_NONE;
}

static void end(Span *self, int error, blkkin_time time)
{
	if (self->forks == forks) {
		blkkin_request_end(&self->request, error);
		if (error)
			blkkin_value(&self->request.span, BLKKIN_ERROR, error);
		blkkin_end_at(&self->request.span, time);
	}
	self->request = (struct blkkin_request){ 0 };
	self->caller = (struct blkkin_caller){ 0 };
}

static PyObject *span_end(Span *self, PyObject *arguments)
{
	unsigned long long time;
	int error;

	if (!PyArg_ParseTuple(arguments, "iK", &error, &time))
		return NULL;
	end(self, error, time);
	Py_RETURN_NONE;
}

static void span_dealloc(Span *self)
{
	end(self, 0, BLKKIN_NOW);
	Py_TYPE(self)->tp_free(self);
}

static PyObject *record_text(Span *self, PyObject *object,
			     void (*record)(const struct blkkin_context *, const char *))
{
	if (blkkin_traced(&self->request.span)) {
		PyObject *text = encode(object);

		if (!text)
			return NULL;
		record(&self->request.span, PyBytes_AS_STRING(text));
		Py_DECREF(text);
	}
	Py_RETURN_NONE;
}

static PyObject *span_rename(Span *self, PyObject *name)
{
	return record_text(self, name, blkkin_name);
}

static PyObject *span_log(Span *self, PyObject *text)
{
	return record_text(self, text, blkkin_log);
}

static PyObject *span_annotate(Span *self, PyObject *arguments)
{
	PyObject *key, *value;

	if (!PyArg_UnpackTuple(arguments, "annotate", 2, 2, &key, &value))
		return NULL;
	if (!blkkin_traced(&self->request.span))
		Py_RETURN_NONE;
	key = encode(key);
	value = key ? encode(value) : NULL;
	if (value)
		blkkin_tag(&self->request.span, PyBytes_AS_STRING(key), PyBytes_AS_STRING(value));
	Py_XDECREF(key);
	Py_XDECREF(value);
	return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *span_header_values(Span *self, PyObject *unused)
{
	struct blkkin_headers_out out;

	blkkin_headers_write(&out, &self->caller, &self->request.span);
	return Py_BuildValue("ssss", out.traceparent, out.x_b3_traceid, out.x_b3_spanid,
			     out.x_b3_sampled);
}

static PyObject *span_call(Span *self, PyObject *arguments)
{
	struct blkkin_context outer = blkkin_current;
	PyObject *function, *positional, *named, *result;

	if (!PyArg_ParseTuple(arguments, "OO!O!", &function, &PyTuple_Type, &positional,
			      &PyDict_Type, &named))
		return NULL;
	blkkin_current = self->request.span;
	result = PyObject_Call(function, positional, named);
	blkkin_current = outer;
	return result;
}

static PyObject *span_traced(Span *self, void *unused)
{
	return PyBool_FromLong(blkkin_traced(&self->request.span));
}

static PyTypeObject span_type = {
	PyVarObject_HEAD_INIT(NULL, 0)
	.tp_name = "blkkin_trace._native.Span",
	.tp_basicsize = sizeof(Span),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.tp_new = PyType_GenericNew,
	.tp_dealloc = (destructor)span_dealloc,
	.tp_methods = (PyMethodDef[]){
		{ "rename", (PyCFunction)span_rename, METH_O, "Shows the span under another name." },
		{ "annotate", (PyCFunction)span_annotate, METH_VARARGS, "Adds a key and a value." },
		{ "log", (PyCFunction)span_log, METH_O, "Adds a text with the present time." },
		{ "_begin_request", (PyCFunction)span_begin_request, METH_VARARGS },
		{ "_begin_serving", (PyCFunction)span_begin_serving, METH_VARARGS },
		{ "_begin", (PyCFunction)span_begin, METH_VARARGS },
		{ "_end", (PyCFunction)span_end, METH_VARARGS },
		{ "_header_values", (PyCFunction)span_header_values, METH_NOARGS },
		{ "_call", (PyCFunction)span_call, METH_VARARGS },
		{ 0 },
	},
	.tp_getset = (PyGetSetDef[]){
		{ "traced", (getter)span_traced, NULL, "Whether it is open and being recorded." },
		{ 0 },
	},
};

static void close_service(PyObject *capsule)
{
	blkkin_volume_close(PyCapsule_GetPointer(capsule, SERVICE));
}

static PyObject *open_service(PyObject *module, PyObject *arguments)
{
	struct blkkin_volume *service;
	const char *name;

	if (!PyArg_ParseTuple(arguments, "s", &name))
		return NULL;
	Py_BEGIN_ALLOW_THREADS
	service = blkkin_service_open(name);
	Py_END_ALLOW_THREADS
	return service ? PyCapsule_New(service, SERVICE, close_service) : Py_NewRef(Py_None);
}

static PyObject *finish(PyObject *module, PyObject *unused)
{
	blkkin_finish();
	Py_RETURN_NONE;
}

static PyObject *read_clock(PyObject *module, PyObject *unused)
{
	return PyLong_FromUnsignedLongLong(blkkin_clock());
}

static PyObject *leave_thread(PyObject *module, PyObject *unused)
{
	blkkin_thread_leave();
	Py_RETURN_NONE;
}

static PyObject *set_method(PyObject *module, PyObject *arguments)
{
	PyObject *name, *method;
	unsigned long immutable;
	PyTypeObject *type;
	int result;

	if (!PyArg_ParseTuple(arguments, "O!UO", &PyType_Type, &type, &name, &method))
		return NULL;
	immutable = type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE;
	type->tp_flags &= ~immutable;
	result = PyObject_SetAttr((PyObject *)type, name, method);
	type->tp_flags |= immutable;
	return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "blkkin_trace._native",
	.m_size = -1,
	.m_methods = (PyMethodDef[]){
		{ "open_service", open_service, METH_VARARGS },
		{ "finish", finish, METH_NOARGS },
		{ "clock", read_clock, METH_NOARGS },
		{ "leave_thread", leave_thread, METH_NOARGS },
		{ "set_method", set_method, METH_VARARGS },
		{ 0 },
	},
};

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && (PyModule_AddType(module, &span_type) < 0 ||
		       PyModule_AddIntConstant(module, "WORK", BLKKIN_APP_WORK) < 0 ||
		       PyModule_AddIntConstant(module, "WAIT", BLKKIN_APP_WAIT) < 0 ||
		       PyModule_AddIntConstant(module, "CLIENT", BLKKIN_APP_CLIENT) < 0))
		Py_CLEAR(module);
	pthread_atfork(NULL, NULL, count_fork);
	return module;
}
